package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// choice is a row of the table that `model` ends with: one variant's steps in one format on one shard size, by batch.
type choice struct {
	label, variant string
	steps          []step
}

type step struct {
	result.Model
	total  result.Total
	headNS float64
}

// choicesOf has a row for each format and shard size of the file's whole models, and for each variant of a sweep.
func choicesOf(f *result.File) (choices []choice) {
	var steps []step
	for i, totals := range f.Totals() {
		m := f.Models[i]
		if m.Format == "" {
			continue
		}
		// One point has every variant's total in a table of its own.
		if at := slices.IndexFunc(totals, func(t result.Total) bool { return t.Variant == result.StandIn }); at >= 0 && len(f.Models) == 1 {
			totals = totals[at : at+1]
		}
		for _, total := range totals {
			steps = append(steps, step{m, total, f.HeadNS(m)})
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.TP, b.TP), cmp.Compare(a.Tokens, b.Tokens)) })
	dtypes := groupBy(steps, func(s step) string { return s.Params["dtype"] })
	for _, row := range groupBy(steps, func(s step) string { return fmt.Sprint(s.TP, s.Format, s.Params["dtype"], s.total.Variant) }) {
		c := choice{row[0].Format, row[0].total.Variant, row}
		if len(dtypes) > 1 {
			c.label += " " + row[0].Params["dtype"]
		}
		choices = append(choices, c)
	}
	return choices
}

// isModelSweep reports whether the table of choices replaces the file's other tables.
func isModelSweep(f *result.File) bool {
	return len(f.Models) > 1 && slices.ContainsFunc(f.Results, result.Row.Timed) &&
		!slices.ContainsFunc(f.Models, func(m result.Model) bool { return m.Format == "" })
}

// sweepDocument has the table of choices, after any case that failed its check.
func sweepDocument(f *result.File) (d document) {
	for _, rows := range groupBy(f.Results, caseKey) {
		if slices.ContainsFunc(rows, result.Row.Broken) {
			d = append(d, caseSection(rows, f))
		}
	}
	return append(append(d, choiceSections(f, "")...), section{notes: footerWith(f, describeTimes(f)+" --explain shows each layer.")})
}

// choiceColumn is left out where no row has a cell.
type choiceColumn struct {
	column
	cell func(choice) string
}

func choiceSections(f *result.File, suffix string) document {
	choices := choicesOf(f)
	if len(choices) == 0 || f.Settings.Profile {
		return nil
	}
	first := choices[0].steps[0].Model
	s := section{title: fmt.Sprintf("A step of %s%s on %s%s", first.Name, ranksOf(first), shortDevice(f.Device), suffix), rows: make([][]string, len(choices))}
	keys := keyColumns(choices)
	for _, c := range slices.Concat(keys, batchColumns(choices), factColumns) {
		if !slices.ContainsFunc(choices, func(row choice) bool { return c.cell(row) != "" }) {
			continue
		}
		s.columns = append(s.columns, c.column)
		for i, row := range choices {
			s.rows[i] = append(s.rows[i], cmp.Or(c.cell(row), absent))
		}
	}
	if s.widthOf(len(s.columns))-len(s.columns) >= TextWidth { // too wide even with less padding
		s.keyColumns = len(keys)
	}
	s.notes = choiceNotes(choices, s.columns)
	return document{s}
}

func racesVariants(choices []choice) bool {
	return len(groupBy(choices, func(c choice) string { return fmt.Sprint(c.steps[0].TP, c.label) })) < len(choices)
}

func keyColumns(choices []choice) []choiceColumn {
	keys := []choiceColumn{
		{column{"tp", true}, func(c choice) string { return fmt.Sprint(c.steps[0].TP) }},
		{column{"format", false}, func(c choice) string { return c.label }},
	}
	if racesVariants(choices) {
		keys = append(keys, choiceColumn{column{"variant", false}, func(c choice) string { return c.variant }})
	}
	return keys
}

func batchesOf(choices []choice) (batches []int64) {
	for _, c := range choices {
		for _, s := range c.steps {
			batches = append(batches, s.Tokens)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(batches)))
}

func batchColumns(choices []choice) (columns []choiceColumn) {
	for _, batch := range batchesOf(choices) {
		columns = append(columns, choiceColumn{column{fmt.Sprint("batch ", batch), true}, func(c choice) string {
			if i := slices.IndexFunc(c.steps, func(s step) bool { return s.Tokens == batch }); i >= 0 {
				return c.steps[i].cell()
			}
			return ""
		}})
	}
	return columns
}

func shortDuration(ns float64) string { return scaled(ns, 3, "ns", "µs", "ms", "s") }

func (s step) cell() string {
	switch time := shortDuration(s.total.TimeNS * float64(s.Tokens)); {
	case s.total.Gap != "":
		return "no total"
	case s.total.RooflineNS == 0:
		return time
	default:
		return fmt.Sprintf("%s %2.0f%%", time, 100*s.total.RooflineNS/s.total.TimeNS)
	}
}

const headColumn, kvColumn, sqnrColumn = "head", "KV", "SQNR"

var factColumns = []choiceColumn{
	{column{headColumn, true}, func(c choice) string {
		if ns := c.steps[len(c.steps)-1].headNS; ns > 0 {
			return shortDuration(ns)
		}
		return ""
	}},
	{column{"GB", true}, func(c choice) string {
		if bytes := c.steps[0].WeightBytes; bytes > 0 {
			return fmt.Sprintf("%.*f", min(max(12-len(fmt.Sprint(bytes)), 0), 3), float64(bytes)/1e9)
		}
		return ""
	}},
	{column{"fits", false}, func(c choice) string {
		if fits := c.steps[0].Fits; fits != nil {
			return map[bool]string{true: "yes", false: "no"}[*fits]
		}
		return ""
	}},
	{column{kvColumn, true}, func(c choice) string {
		if tokens := c.steps[0].KVTokens; tokens > 0 {
			return quantity(float64(tokens))
		}
		return ""
	}},
	{column{sqnrColumn, true}, func(c choice) string {
		if sqnr := c.steps[0].SQNR; sqnr != 0 {
			return fmt.Sprintf("%.1f", sqnr)
		}
		return ""
	}},
}

func choiceNotes(choices []choice, columns []column) []string {
	batches := batchesOf(choices)
	key := "A cell is the time of the decoder's linear layers, and its share of the roofline."
	for _, c := range columns {
		key += map[string]string{
			headColumn: fmt.Sprintf(" The LM head comes on top, and is shown at batch %d.", batches[len(batches)-1]),
			"GB":       " GB is the weights on one GPU.",
			kvColumn:   " KV is how many tokens of 16-bit cache fit in the rest.",
			sqnrColumn: " SQNR is the weights' in dB, and not the model's quality.",
		}[c.header]
	}
	notes := []string{key, "Attention and communication are not timed: compare rows only within one tp."}
	if choices[0].steps[0].EP > 0 {
		notes = append(notes, "The batch is that of all ranks. A rank has an even share, and the busiest of a real step has more.")
	}
	for _, c := range choices {
		var reduced []string
		for _, s := range c.steps {
			if s.total.Gap != "" && len(s.Untimed) == 0 { // an untimed layer has a warning
				notes = appendNew(notes, fmt.Sprintf("No total for %s: %s.", c.variant, s.total.Gap))
			}
			if s.AllReduceBytes > 0 {
				reduced = append(reduced, fmt.Sprintf("%s at batch %d", size(s.AllReduceBytes), s.Tokens))
			}
		}
		if len(reduced) > 0 {
			notes = appendNew(notes, fmt.Sprintf("At tp=%d, a step all-reduces %s.", c.steps[0].TP, strings.Join(reduced, ", ")))
		}
	}
	return notes
}

// choiceView is a table of choices, and its time per token against the batch.
type choiceView struct {
	Table  tableView
	Legend []series
	Charts []chart
}

func (r Runs) choiceViews() (views []choiceView) {
	for i, suffix := range r.suffixes() {
		for _, s := range choiceSections(r.Files[i], suffix) {
			view := choiceView{Table: newTableView(s)}
			view.draw(choicesOf(r.Files[i]))
			views = append(views, view)
		}
	}
	return views
}

// draw gives each shard size its own axes, as their times cannot be compared.
func (v *choiceView) draw(choices []choice) {
	if len(batchesOf(choices)) < 2 {
		return
	}
	racing := racesVariants(choices)
	for _, shard := range groupBy(choices, func(c choice) string { return fmt.Sprint(c.steps[0].TP) }) {
		var curves []series
		for _, c := range shard {
			curve := series{Name: c.label}
			if racing {
				curve.Name += ", " + c.variant
			}
			for _, s := range c.steps {
				if s.total.Gap == "" {
					curve.points = append(curve.points, point{x: float64(s.Tokens), ns: s.total.TimeNS, of: fmt.Sprint("batch ", s.Tokens)})
				}
			}
			if len(curve.points) > 0 {
				curves = append(curves, v.coloured(curve))
			}
		}
		if len(curves) > 0 {
			v.Charts = append(v.Charts, newChart(fmt.Sprintf("Time per token at tp=%d", shard[0].steps[0].TP), timeMeasure, "batch", curves, wide))
		}
	}
}

// coloured gives a curve the colour of its name, which it adds to the legend.
func (v *choiceView) coloured(curve series) series {
	i := slices.IndexFunc(v.Legend, func(s series) bool { return s.Name == curve.Name })
	if i < 0 {
		i = len(v.Legend)
		v.Legend = append(v.Legend, series{Name: curve.Name, Colour: i % colours})
	}
	curve.Colour = v.Legend[i].Colour
	return curve
}
