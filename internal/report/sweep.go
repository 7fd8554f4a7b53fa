package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
)

// sweepSection summarises a sweep: a line for each case, with the baseline's time and the others' speedups.
func sweepSection(cases [][]result.Row, statistic string) section {
	all := slices.Concat(cases...)
	params := varyingParams(all)
	s := section{title: all[0].Workload + " summary: the baseline's time, and speedups over it", keyColumns: len(params)}
	for _, name := range params {
		s.columns = append(s.columns, column{name, true})
	}
	byVariant := groupBy(all, func(r result.Row) string { return r.Variant })
	for _, rows := range byVariant {
		s.columns = append(s.columns, column{rows[0].Variant, true})
	}
	for _, rows := range cases {
		var cells []string
		for _, name := range params {
			cells = append(cells, paramCell(rows[0].Params, name))
		}
		for _, variant := range byVariant {
			cell := absent
			if i := slices.IndexFunc(rows, func(r result.Row) bool { return r.Variant == variant[0].Variant }); i >= 0 {
				cell = sweepCell(rows[i], statistic)
			}
			cells = append(cells, cell)
		}
		s.rows = append(s.rows, cells)
	}
	return s
}

// paramCell spells out 16-bit activations, whose rows have no act-quant parameter.
func paramCell(params map[string]string, name string) string {
	if name == "act-quant" {
		return quant.ActQuantOf(params[name]).Flag()
	}
	return cmp.Or(params[name], absent)
}

func sweepCell(row result.Row, statistic string) string {
	if !row.Ranked() || row.Speedup == 0 || row.Baseline == row.Variant {
		return timeOrStatus(row, statistic)
	}
	return strings.TrimSpace(row.Route + " " + speedup(row))
}

// varyingParams names the parameters that differ between rows, in the order that a case shows them.
func varyingParams(rows []result.Row) []string {
	position, varies := map[string]int{}, map[string]bool{}
	for _, row := range rows {
		for name := range row.Params {
			position[name] = max(position[name], strings.Index("/"+row.Case, "/"+name+"="))
		}
	}
	for _, row := range rows {
		for name := range position {
			if row.Params[name] != rows[0].Params[name] {
				varies[name] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(varies), func(a, b string) int {
		return cmp.Or(cmp.Compare(position[a], position[b]), cmp.Compare(a, b))
	})
}
