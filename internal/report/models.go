package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/fp4bench/fp4bench/internal/result"
)

// modelPoint is a model at one point of a sweep.
type modelPoint struct {
	result.Model
	totals []result.Total
}

func (p modelPoint) layersByWorkload() [][]result.Layer {
	return groupBy(p.Layers, func(l result.Layer) string { return l.Workload })
}

// workloads names the workloads that the layers run on.
func (p modelPoint) workloads() string {
	var names []string
	for _, layers := range p.layersByWorkload() {
		names = append(names, cmp.Or(layers[0].Workload, p.Workload))
	}
	return strings.Join(names, " and ")
}

// modelSections has three tables for each model: its layers, their shares, and their time per token.
// The suffix tells one file's titles from another's.
func modelSections(f *result.File, suffix string) (d document) {
	var points []modelPoint
	for i, totals := range f.Totals() {
		if len(totals) > 0 {
			points = append(points, modelPoint{f.Models[i], totals})
		}
	}
	for _, sweep := range groupBy(points, func(p modelPoint) string { return fmt.Sprint(p.Workload, p.Name, p.TP, p.Format, p.Layers, p.Notes) }) {
		subject := sweep[0].Name
		if format := sweep[0].Format; format != "" {
			subject += " in " + format
		}
		subject += fmt.Sprintf(" at tp=%d%s%s", sweep[0].TP, ranksOf(sweep[0].Model), suffix)
		for _, layers := range sweep[0].layersByWorkload() {
			d = append(d, layerSection(layers, cmp.Or(layers[0].Workload, sweep[0].Workload)+" layers of "+subject))
		}
		if shares := shareSection(sweep, subject); len(shares.rows) > 0 {
			d = append(d, shares)
		}
		d = append(d, perTokenSection(sweep, subject))
	}
	return d
}

func ranksOf(m result.Model) string {
	if m.EP == 0 {
		return ""
	}
	return fmt.Sprintf(" with ep=%d", m.EP)
}

// modelSections shows the models of every file.
func (r Runs) modelSections() (d document) {
	for i, suffix := range r.suffixes() {
		d = append(d, modelSections(r.Files[i], suffix)...)
	}
	return d
}

// suffixes tell the titles of several files apart.
func (r Runs) suffixes() []string {
	if len(r.Files) == 1 {
		return []string{""}
	}
	suffixes := r.names()
	for i, name := range suffixes {
		suffixes[i] = " in " + name
	}
	return suffixes
}

func layerSection(layers []result.Layer, title string) section {
	s := section{title: title, columns: []column{{"layer", false}}}
	var extents []string
	for _, layer := range layers {
		extents = slices.AppendSeq(extents, maps.Keys(layer.Shape))
	}
	// Dimensions that only some layers have come last.
	rank := map[string]int{}
	for _, name := range extents {
		rank[name]--
	}
	slices.SortFunc(extents, func(a, b string) int { return cmp.Or(rank[a]-rank[b], cmp.Compare(a, b)) })
	extents = slices.Compact(extents)
	for _, name := range append(extents, "calls a token") {
		s.columns = append(s.columns, column{name, true})
	}
	for _, layer := range layers {
		cells := []string{layer.Name}
		for _, name := range extents {
			cells = append(cells, cmp.Or(layer.Shape[name], absent))
		}
		s.rows = append(s.rows, append(cells, fmt.Sprint(layer.Calls)))
	}
	return s
}

// sweepColumns has a column for each parameter that the sweep varies.
func sweepColumns(sweep []modelPoint) (varying []string, columns []column) {
	var settings []result.Row
	for _, p := range sweep {
		settings = append(settings, result.Row{Params: p.Params})
	}
	varying = varyingParams(settings)
	for _, name := range varying {
		columns = append(columns, column{name, true})
	}
	return varying, columns
}

func (p modelPoint) setting(varying []string) (cells []string) {
	for _, name := range varying {
		cells = append(cells, paramCell(p.Params, name))
	}
	return cells
}

// shareSection gives each kind of layer's time per token, and its share of all, for each variant that has a total.
func shareSection(sweep []modelPoint, subject string) section {
	varying, columns := sweepColumns(sweep)
	s := section{title: sweep[0].workloads() + " shares of a token of " + subject, columns: append(columns, column{"layer", false})}
	s.keyColumns = len(s.columns)
	var variants []string
	for _, p := range sweep {
		for _, total := range p.totals {
			if total.Gap == "" && !slices.Contains(variants, total.Variant) {
				variants, s.columns = append(variants, total.Variant), append(s.columns, column{total.Variant, true})
			}
		}
	}
	s.columns = append(s.columns, column{rooflineHeader(sweep), true})
	for _, p := range sweep {
		for _, cells := range p.shares(variants) {
			s.rows = append(s.rows, slices.Concat(p.setting(varying), cells))
		}
	}
	return s
}

// shares has a row for each layer name, and one for their total. It has none if no variant has a total.
func (p modelPoint) shares(variants []string) (rows [][]string) {
	// times holds each column's time for each layer, or nothing.
	times := make([][]float64, len(variants)+1)
	for _, total := range p.totals {
		if total.Gap == "" {
			times[slices.Index(variants, total.Variant)] = total.LayerNS
		}
		if total.RooflineNS > 0 {
			times[len(variants)] = total.LayerRooflineNS
		}
	}
	if len(slices.Concat(times...)) == 0 {
		return nil
	}
	all := make([]int, len(p.Layers))
	for i := range all {
		all[i] = i
	}
	for _, layers := range groupBy(all, func(i int) string { return p.Layers[i].Name }) {
		rows = append(rows, shareCells(p.Layers[layers[0]].Name, layers, times))
	}
	return append(rows, shareCells("all", all, times))
}

func shareCells(name string, layers []int, times [][]float64) []string {
	cells := []string{name}
	for _, byLayer := range times {
		if byLayer == nil {
			cells = append(cells, absent)
			continue
		}
		var part float64
		for _, i := range layers {
			part += byLayer[i]
		}
		cells = append(cells, fmt.Sprintf("%s %3.0f%%", duration(part), 100*part/floats.Sum(byLayer)))
	}
	return cells
}

func perTokenSection(sweep []modelPoint, subject string) section {
	varying, columns := sweepColumns(sweep)
	s := section{title: sweep[0].workloads() + " layers' time per token of " + subject, columns: columns}
	s.columns = append(s.columns, column{"variant", false}, column{"per token", true}, column{"per step", true}, column{"speedup", true})
	s.columns = append(s.columns, column{rooflineHeader(sweep), true})
	if anyComputeBound(sweep) {
		s.columns = append(s.columns, column{"set by", false}, column{computeBound.Unit, true})
	}
	for _, p := range sweep {
		for _, total := range p.totals {
			cells := slices.Concat(p.setting(varying), p.cells(total), rooflineCells(total))
			s.rows = append(s.rows, cells[:len(s.columns)])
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
	if total.RooflineNS > 0 {
		share = fmt.Sprintf("%.1f%%", 100*total.RooflineNS/total.TimeNS)
	}
	return []string{total.Variant, duration(total.TimeNS), duration(total.TimeNS * float64(p.Tokens)), speedup(gain), share}
}

// anyComputeBound reports whether any layer is compute bound.
func anyComputeBound(sweep []modelPoint) bool {
	return slices.ContainsFunc(sweep, func(p modelPoint) bool {
		return slices.ContainsFunc(p.totals, func(t result.Total) bool { return t.ComputeBoundNS > 0 })
	})
}

func rooflineHeader(sweep []modelPoint) string {
	if anyComputeBound(sweep) {
		return "roofline"
	}
	return floorBound.Name
}

// rooflineCells says which bounds make up a total's roofline, and gives its TFLOP/s.
func rooflineCells(total result.Total) []string {
	setBy := "both"
	switch {
	case total.RooflineNS == 0:
		return []string{absent, absent}
	case total.ComputeBoundNS == 0:
		setBy = floorBound.Name
	case total.ComputeBoundNS == total.RooflineNS:
		setBy = computeBound.Name
	}
	return []string{setBy, teraflops(total.Operations, total.TimeNS)}
}
