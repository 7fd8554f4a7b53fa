package report

import (
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// record is a CSV line by column name.
type record map[string]string

var (
	runColumns = []string{
		"workload", "case", "variant", "status", "reason", "median_ns", "mean_ns", "spread", "samples", "rounds", "floor_ns", "baseline", "speedup",
		"bytes_moved", "peak_bytes", "config", "route", "device_kind", "device", "timing", "cache", "complete", "file",
		"source_sha256", "defines", "tolerance", "operations", "arithmetic_ns", "precision",
	}
	comparisonColumns = []string{
		"workload", "case", "variant", "verdict", "outcome", "reason", "base_ns", "new_ns", "change", "interval_low", "interval_high",
		"judged_on", "count", "needs_rounds", "needs_runs", "base_peak_bytes", "new_peak_bytes", "more_memory",
		"base_error", "new_error", "less_accurate", "launch_changes",
		"base_precision", "new_precision", "base_tolerance", "new_tolerance", "loosened",
	}
)

func writeRunsCSV(w io.Writer, r Runs) error {
	var records []record
	for _, f := range r.Files {
		for _, row := range withSpeedups(f).Results {
			records = append(records, runRecord(f, row))
		}
	}
	return writeCSV(w, runColumns, records)
}

func runRecord(f *result.File, row result.Row) record {
	r := record{
		"workload": row.Workload, "case": row.Case, "variant": row.Variant, "status": string(row.Status), "reason": row.Reason,
		"median_ns": unlessZero(row.MedianNS), "mean_ns": unlessZero(row.MeanNS), "floor_ns": unlessZero(row.FloorNS),
		"samples": unlessZero(len(row.SamplesNS)), "rounds": unlessZero(len(row.RoundsNS)),
		"baseline": row.Baseline, "speedup": unlessZero(row.Speedup), "config": row.Config, "route": row.Route,
		"bytes_moved": unlessZero(row.BytesMoved), "peak_bytes": unlessZero(row.PeakBytes),
		"device_kind": f.Device.Kind, "device": f.Device.Name, "timing": f.Settings.Timing, "cache": f.Settings.Cache,
		"complete": strconv.FormatBool(f.Complete), "file": f.Path,
		"source_sha256": row.SourceSHA256, "defines": strings.Join(row.Defines, " "), "tolerance": unlessZero(row.Tolerance),
		"operations": unlessZero(row.Operations), "arithmetic_ns": unlessZero(row.ComputeBoundNS), "precision": precisionText(row.Precision),
	}
	if len(row.SamplesNS) > 1 {
		r["spread"] = number(stats.Spread(row.SamplesNS))
	}
	for name, value := range row.Metrics {
		r["errors."+name] = number(value)
	}
	if row.LibraryVersion != "" {
		r["library_version"] = row.LibraryVersion
	}
	r.addAll("params.", row.Params)
	r.addAll("labels.", f.Labels)
	return r
}

func writeComparisonCSV(w io.Writer, c *compare.Comparison) error {
	var records []record
	for _, row := range c.Rows {
		r := record{
			"workload": row.Workload, "case": row.Case, "variant": row.Variant,
			"verdict": string(row.Verdict), "outcome": string(row.Outcome), "reason": row.Reason,
			"base_ns": unlessZero(row.BaseNS), "new_ns": unlessZero(row.NewNS), "judged_on": row.JudgedOn, "count": unlessZero(row.Count),
			"needs_rounds": unlessZero(row.NeedsRounds), "needs_runs": unlessZero(row.NeedsRuns), "more_memory": strconv.FormatBool(row.MoreMemory),
			"base_peak_bytes": unlessZero(row.BasePeakBytes), "new_peak_bytes": unlessZero(row.NewPeakBytes),
			"base_precision": precisionText(row.BasePrecision), "new_precision": precisionText(row.NewPrecision),
			"base_tolerance": unlessZero(row.BaseTolerance), "new_tolerance": unlessZero(row.NewTolerance), "loosened": strconv.FormatBool(row.Loosened),
		}
		r["less_accurate"] = strconv.FormatBool(row.LessAccurate)
		r["launch_changes"] = strings.Join(launchNotes(row), "; ")
		if row.BaseError != nil {
			r["base_error"], r["new_error"] = number(*row.BaseError), number(*row.NewError)
		}
		if row.Change != nil {
			r["change"] = number(*row.Change)
		}
		if row.Interval != nil {
			r["interval_low"], r["interval_high"] = number(row.Interval[0]), number(row.Interval[1])
		}
		r.addAll("params.", row.Params)
		records = append(records, r)
	}
	return writeCSV(w, comparisonColumns, records)
}

func (r record) addAll(prefix string, values map[string]string) {
	for name, value := range values {
		r[prefix+name] = value
	}
}

// writeCSV writes the fixed columns, then any others that the records have, by name.
func writeCSV(w io.Writer, fixed []string, records []record) error {
	var others []string
	for _, r := range records {
		for name := range r {
			if !slices.Contains(fixed, name) {
				others = append(others, name)
			}
		}
	}
	slices.Sort(others)
	columns := slices.Concat(fixed, slices.Compact(others))
	lines := [][]string{escapeAll(columns, csvCell)}
	for _, r := range records {
		lines = append(lines, escapeAll(columns, func(name string) string { return csvCell(r[name]) }))
	}
	return csv.NewWriter(w).WriteAll(lines)
}

var negativeNumber = regexp.MustCompile(`^-\d+(\.\d+)?$`)

// csvCell puts an apostrophe before text that a spreadsheet would run as a formula.
func csvCell(text string) string {
	text = Plain(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 && !negativeNumber.MatchString(text) {
		return "'" + text
	}
	return text
}

// number keeps twelve digits, past which there is only rounding error, and never uses an exponent.
func number(value float64) string { return strconv.FormatFloat(significant(value, 12), 'f', -1, 64) }

func unlessZero[T int | int64 | float64](value T) string {
	if value == 0 {
		return ""
	}
	return number(float64(value))
}
