package result

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// A time outside these bounds is no measurement, and could overflow a ratio.
const (
	shortestNS = 1e-3
	longestNS  = 1e18
)

const howToMakeOne = "make one with `fp4bench suite -o FILE`"

// Parse decodes, migrates and validates a result file. It accepts one that is marked incomplete.
func Parse(text []byte) (*File, error) {
	if err := checkSchema(text); err != nil {
		return nil, err
	}
	var top struct {
		File
		Started json.RawMessage `json:"started"`
		Results json.RawMessage `json:"results"`
	}
	if err := json.Unmarshal(text, &top); err != nil {
		return nil, describeType(err)
	}
	f := &top.File
	if err := f.Started.UnmarshalJSON(top.Started); err != nil {
		f.Started = time.Time{} // no verdict needs the date, so another format is no error
	}
	err := required(map[string]string{
		"device.kind": f.Device.Kind, "device.name": f.Device.Name, "settings.timing": f.Settings.Timing, "settings.cache": f.Settings.Cache,
	})
	if err != nil {
		return nil, err
	}
	if err := checkModels(f.Models); err != nil {
		return nil, err
	}
	if f.Shard != nil {
		if err := f.Shard.Check(); err != nil {
			return nil, err
		}
	}
	f.Results, err = parseRows(top.Results)
	dropUnrankedSpeedups(f.Results)
	return f, err
}

// checkSchema comes first, because another format's fields could fail in any misleading way.
func checkSchema(text []byte) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return errors.New("the file is empty: " + howToMakeOne)
	}
	var top struct{ Schema json.Number }
	decoder := json.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&top)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		return fmt.Errorf("not a result file, as it is not valid JSON (line %d: %w)\n%s", line, err, howToMakeOne)
	}
	schema, _ := top.Schema.Float64()
	switch {
	case decoder.InputOffset() == 0:
		return errors.New("the file is truncated, as its JSON stops midway: copy it or run the benchmark again")
	case schema > Schema:
		return fmt.Errorf("the file has schema %s, and this fp4bench reads schema %d: upgrade fp4bench", top.Schema, Schema)
	case schema != Schema:
		return fmt.Errorf(`not an fp4bench result file, as it lacks "schema": %d: %s`, Schema, howToMakeOne)
	case len(bytes.TrimSpace(text[decoder.InputOffset():])) > 0:
		return errors.New("more text follows the JSON: keep each run in a file of its own")
	}
	return nil
}

// describeType rewords a JSON type error without Go's type names.
func describeType(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := map[reflect.Kind]string{
		reflect.Bool: "true or false", reflect.String: "text in quotes", reflect.Float64: "a finite number",
		reflect.Slice: "a list", reflect.Map: "an object", reflect.Struct: "an object",
	}[wrong.Type.Kind()]
	field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	return fmt.Errorf("%q holds a JSON %s where %s belongs", cmp.Or(field, "results"), wrong.Value, cmp.Or(want, "a whole number"))
}

func required(fields map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] == "" {
			return fmt.Errorf("the required field %q is missing", name)
		}
	}
	return nil
}

// parseRows takes one row at a time, so that an error can name its row.
func parseRows(list []byte) ([]Row, error) {
	decoder := json.NewDecoder(bytes.NewReader(list))
	if opening, _ := decoder.Token(); opening != json.Delim('[') {
		return nil, errors.New(`the required list "results" is missing`)
	}
	rows, numberOf := []Row{}, map[string]int{}
	for decoder.More() {
		number := len(rows) + 1
		row, err := parseRow(decoder)
		if err != nil && row.Workload != "" && row.Variant != "" {
			return nil, fmt.Errorf("row %d (%s): %w", number, row.Name(), err)
		} else if err != nil {
			return nil, fmt.Errorf("row %d: %w", number, err)
		}
		identity := row.identity(nil)
		if first, seen := numberOf[identity]; seen {
			return nil, fmt.Errorf("rows %d and %d are duplicates (%s): keep repeat runs as separate files in a folder", first, number, row.Name())
		}
		numberOf[identity], rows = number, append(rows, row)
	}
	return rows, nil
}

func parseRow(decoder *json.Decoder) (Row, error) {
	// The pointers tell a time of zero from an absent one.
	var raw struct {
		Row
		Median       *float64 `json:"median_ns"`
		Mean         *float64 `json:"mean_ns"`
		Floor        *float64 `json:"floor_ns"`
		ComputeBound *float64 `json:"arithmetic_ns"`
	}
	err := describeType(decoder.Decode(&raw))
	row := raw.Row
	row.Case = cmp.Or(row.Case, joinParams(row.Params))
	if err != nil {
		return row, err
	}
	if err := required(map[string]string{"workload": row.Workload, "variant": row.Variant, "status": string(row.Status)}); err != nil {
		return row, err
	}
	for _, single := range []struct {
		name        string
		value, into *float64
	}{
		{"median_ns", raw.Median, &row.MedianNS}, {"mean_ns", raw.Mean, &row.MeanNS},
		{"floor_ns", raw.Floor, &row.FloorNS}, {"arithmetic_ns", raw.ComputeBound, &row.ComputeBoundNS},
	} {
		if single.value == nil {
			continue
		}
		if err := checkTimes(single.name, *single.value); err != nil {
			return row, err
		}
		*single.into = *single.value
	}
	migrateTolerance(&row)
	migratePrecision(&row)
	slices.Sort(row.Precision)
	row.Precision = slices.Compact(row.Precision)
	return row, checkRow(row)
}

const mostOperations = 1e30

func checkRow(row Row) error {
	if err := checkTimes("samples_ns", row.SamplesNS...); err != nil {
		return err
	}
	if err := checkTimes("rounds_ns", row.RoundsNS...); err != nil {
		return err
	}
	switch {
	case row.Params == nil:
		return required(map[string]string{"params": ""})
	case !row.Timed() && len(row.SamplesNS)+len(row.RoundsNS) > 0:
		return required(map[string]string{"median_ns": ""})
	case !slices.Contains(Statuses, row.Status):
		return fmt.Errorf("the status %q is not one of ok, imprecise, wrong, failed, skipped", row.Status)
	case row.BytesMoved < 0 || row.PeakBytes < 0 || row.PrepareNS < 0:
		return errors.New("bytes_moved, peak_bytes and prepare_ns cannot be negative")
	case row.Operations < 0 || row.Operations > mostOperations:
		return fmt.Errorf("operations holds %g, which is outside 0 to %g", row.Operations, mostOperations)
	}
	return nil
}

func checkTimes(field string, times ...float64) error {
	for _, ns := range times {
		if ns <= 0 {
			return fmt.Errorf("%s holds %g, and a time cannot be zero or negative: leave out what was not timed", field, ns)
		}
		if ns < shortestNS || ns > longestNS {
			return fmt.Errorf("%s holds %g, which is outside %g to %g nanoseconds", field, ns, shortestNS, longestNS)
		}
	}
	return nil
}

func joinParams(params map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		pairs = append(pairs, name+"="+params[name])
	}
	return strings.Join(pairs, "/")
}
