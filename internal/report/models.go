package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// modelPoint is a model at one point of a sweep.
type modelPoint struct {
	result.Model
	totals []result.Total
}

// modelSections has two tables for each model: its layers, and their time per token.
// The suffix tells one file's titles from another's.
func modelSections(f *result.File, suffix string) (d document) {
	var points []modelPoint
	for i, totals := range f.Totals() {
		if len(totals) > 0 {
			points = append(points, modelPoint{f.Models[i], totals})
		}
	}
	for _, sweep := range groupBy(points, func(p modelPoint) string { return fmt.Sprint(p.Workload, p.Name, p.TP, p.Layers, p.Notes) }) {
		subject := fmt.Sprintf("%s at tp=%d%s", sweep[0].Name, sweep[0].TP, suffix)
		d = append(d, layerSection(sweep[0].Model, subject), perTokenSection(sweep, subject))
	}
	return d
}

// modelSections shows the models of every file.
func (r Runs) modelSections() (d document) {
	for i, name := range r.names() {
		suffix := ""
		if len(r.Files) > 1 {
			suffix = " in " + name
		}
		d = append(d, modelSections(r.Files[i], suffix)...)
	}
	return d
}

func layerSection(m result.Model, subject string) section {
	s := section{title: m.Workload + " layers of " + subject, columns: []column{{"layer", false}}}
	extents := slices.Sorted(maps.Keys(m.Layers[0].Shape))
	for _, name := range append(extents, "calls a token") {
		s.columns = append(s.columns, column{name, true})
	}
	for _, layer := range m.Layers {
		cells := []string{layer.Name}
		for _, name := range extents {
			cells = append(cells, layer.Shape[name])
		}
		s.rows = append(s.rows, append(cells, fmt.Sprint(layer.Calls)))
	}
	return s
}

func perTokenSection(sweep []modelPoint, subject string) section {
	var settings []result.Row
	for _, p := range sweep {
		settings = append(settings, result.Row{Params: p.Params})
	}
	varying := varyingParams(settings)
	s := section{title: sweep[0].Workload + " time per token of " + subject}
	for _, name := range varying {
		s.columns = append(s.columns, column{name, true})
	}
	s.columns = append(s.columns, column{"variant", false}, column{"per token", true}, column{"per step", true}, column{"speedup", true}, column{"floor", true})
	for _, p := range sweep {
		var setting []string
		for _, name := range varying {
			setting = append(setting, cmp.Or(p.Params[name], absent))
		}
		for _, total := range p.totals {
			s.rows = append(s.rows, slices.Concat(setting, p.cells(total)))
		}
	}
	var fixed []string
	for _, name := range slices.Sorted(maps.Keys(sweep[0].Params)) {
		if !slices.Contains(varying, name) {
			fixed = append(fixed, name+"="+sweep[0].Params[name])
		}
	}
	if len(fixed) > 0 {
		s.notes = []string{"With " + strings.Join(fixed, ", ") + "."}
	}
	s.notes = slices.Concat(s.notes, []string{"A step is each layer's time multiplied by its calls, and is shared by the batch's tokens."}, sweep[0].Notes)
	return s
}

func (p modelPoint) cells(total result.Total) []string {
	if total.Gap != "" {
		return []string{total.Variant, total.Gap, absent, absent, absent}
	}
	gain, share := result.Row{Variant: total.Variant}, absent
	baseline := cmp.Or(total.Baseline, p.totals[0].Variant)
	if i := slices.IndexFunc(p.totals, func(t result.Total) bool { return t.Variant == baseline }); i >= 0 {
		gain.Baseline, gain.Speedup = baseline, p.totals[i].TimeNS/total.TimeNS
	}
	if total.FloorNS > 0 {
		share = fmt.Sprintf("%.1f%%", 100*total.FloorNS/total.TimeNS)
	}
	return []string{total.Variant, duration(total.TimeNS), duration(total.TimeNS * float64(p.Tokens)), speedup(gain), share}
}
