package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// rows are result rows whose Params also have their "workload", "variant" and "formats" and, as "run", their measurement.
// Those of gemv and moe have their sizes as "layer", and their batch or tokens as "rows".
type rows []result.Row

var layerSizes = map[string]string{"gemv": "{k}×{n}", "moe": "{experts}×{hidden}×{inter}"}

func (m measured) rows(names ...string) (all rows) {
	for _, name := range names {
		for _, row := range m[name].Results {
			row.Params = maps.Clone(row.Params)
			row.Params["run"], row.Params["workload"], row.Params["variant"] = name, row.Workload, row.Variant
			row.Params["layer"], row.Params["rows"] = label(layerSizes[row.Workload], row), cmp.Or(row.Params["batch"], row.Params["tokens"])
			row.Params["formats"] = label("`{weights}`", row)
			if row.Params["act-quant"] != "" {
				row.Params["formats"] += label("×`{act-quant}`", row)
			}
			all = append(all, row)
		}
	}
	return all
}

// where keeps the rows that meet conditions such as "variant=tuned batch=1".
func (r rows) where(conditions string) rows {
	return slices.DeleteFunc(slices.Clone(r), func(row result.Row) bool {
		return slices.ContainsFunc(strings.Fields(conditions), func(condition string) bool {
			name, value, _ := strings.Cut(condition, "=")
			return row.Params[name] != value
		})
	})
}

// label fills in a pattern such as "{k}×{n}".
func label(pattern string, row result.Row) string {
	for name, value := range row.Params {
		pattern = strings.ReplaceAll(pattern, "{"+name+"}", value)
	}
	return pattern
}

// column shows one figure of the first row that meets its conditions.
type column struct {
	header, conditions string
	figure             func(result.Row) string
}

// digits gives a time four significant digits, or all its whole ones.
func digits(value float64) string {
	return fmt.Sprintf("%.*f", max(min(4-len(fmt.Sprint(int(value))), 2), 0), value)
}

func micros(r result.Row) string      { return digits(r.MedianNS / 1e3) }
func floorMicros(r result.Row) string { return digits(r.FloorNS / 1e3) }
func share(r result.Row) float64      { return r.RooflineNS() / r.MedianNS }

func microsAndShare(r result.Row) string { return fmt.Sprintf("%s (%.1f%%)", micros(r), 100*share(r)) }

// each makes a column for every value of a parameter, headed by the pattern with that value for its *.
func each(header, name string, figure func(result.Row) string, values ...string) (columns []column) {
	for _, value := range values {
		columns = append(columns, column{strings.ReplaceAll(header, "*", value), name + "=" + value, figure})
	}
	return columns
}

// table has a line for each different label that the pattern gives the rows. A label may span several cells.
func (r rows) table(headers, pattern string, columns ...column) (string, error) {
	var labels []string
	lines := map[string]rows{}
	for _, row := range r {
		own := label(pattern, row)
		if lines[own] == nil {
			labels = append(labels, own)
		}
		lines[own] = append(lines[own], row)
	}
	text, rule := "| "+headers+" |", strings.Repeat("|---", strings.Count(headers, "|")+1)+"|"
	for _, c := range columns {
		text, rule = text+" "+c.header+" |", rule+"--:|"
	}
	text += "\n" + rule + "\n"
	for _, own := range labels {
		text += "| " + own + " |"
		for _, c := range columns {
			found := lines[own].where(c.conditions)
			if len(found) == 0 {
				return "", fmt.Errorf("%s has no row with %s", own, c.conditions)
			}
			text += " " + c.figure(found[0]) + " |"
		}
		text += "\n"
	}
	return text, nil
}
