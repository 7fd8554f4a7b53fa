package result

import (
	"fmt"
	"maps"
	"slices"
)

// Model says which rows make up one decoding step of a model, at one point of a sweep.
type Model struct {
	Name     string `json:"name"`
	Config   string `json:"config,omitempty"`
	Workload string `json:"workload"`
	TP       int64  `json:"tp"`
	// Tokens is how many tokens a step decodes at once.
	Tokens int64 `json:"tokens"`
	// Params is what the layers' rows have in common. With a layer's Shape, it is a row's Params.
	Params map[string]string `json:"params"`
	Layers []Layer           `json:"layers"`
	Notes  []string          `json:"notes,omitempty"`
	// PerTokenNS holds each variant's Total for scripts. Reports work from the rows.
	PerTokenNS map[string]float64 `json:"per_token_ns,omitempty"`
}

// Layer is a shape that a step runs Calls times.
type Layer struct {
	Name  string            `json:"name"`
	Shape map[string]string `json:"shape"`
	Calls int64             `json:"calls"`
}

// Total is a variant's rows summed over a model's layers.
type Total struct {
	Variant, Baseline string
	// Gap says why there is no sum, as one that left out a layer would mislead.
	Gap string
	// The times are those of one token.
	TimeNS, FloorNS float64
}

// Totals has, for each of the file's models, a Total a variant.
func (f *File) Totals() [][]Total {
	byCase := map[string][]Row{}
	for _, row := range f.Results {
		key := Row{Workload: row.Workload, Params: row.Params}.identity(nil)
		byCase[key] = append(byCase[key], row)
	}
	all := make([][]Total, len(f.Models))
	for i, m := range f.Models {
		var layerRows [][]Row
		for _, layer := range m.Layers {
			params := map[string]string{}
			maps.Copy(params, m.Params)
			maps.Copy(params, layer.Shape)
			layerRows = append(layerRows, byCase[Row{Workload: m.Workload, Params: params}.identity(nil)])
		}
		for _, row := range slices.Concat(layerRows...) {
			if !slices.ContainsFunc(all[i], func(t Total) bool { return t.Variant == row.Variant }) {
				all[i] = append(all[i], m.total(row.Variant, layerRows, f.Settings.Statistic))
			}
		}
	}
	return all
}

func (m Model) total(variant string, layerRows [][]Row, statistic string) Total {
	total, floored := Total{Variant: variant}, true
	for i, layer := range m.Layers {
		at := slices.IndexFunc(layerRows[i], func(r Row) bool { return r.Variant == variant })
		if at < 0 {
			return Total{Variant: variant, Gap: layer.Name + " not run"}
		}
		row, share := layerRows[i][at], float64(layer.Calls)/float64(m.Tokens)
		if row.Status != OK {
			return Total{Variant: variant, Gap: layer.Name + " " + string(row.Status)}
		} else if !row.Timed() {
			return Total{Variant: variant, Gap: "not timed"}
		}
		total.TimeNS += share * row.Time(statistic)
		total.FloorNS += share * row.FloorNS
		total.Baseline, floored = row.Baseline, floored && row.FloorNS > 0
	}
	if !floored {
		total.FloorNS = 0
	}
	return total
}

// SetModels records the models that the rows stand for, with their times per token.
func (f *File) SetModels(models []Model) {
	f.Models = models
	for i, totals := range f.Totals() {
		f.Models[i].PerTokenNS = map[string]float64{}
		for _, total := range totals {
			if total.Gap == "" {
				f.Models[i].PerTokenNS[total.Variant] = total.TimeNS
			}
		}
	}
}

func checkModels(models []Model) error {
	for i, m := range models {
		if m.Tokens < 1 || slices.ContainsFunc(m.Layers, func(l Layer) bool { return l.Calls < 1 }) {
			return fmt.Errorf(`model %d: "tokens" and each layer's "calls" must be 1 or more`, i+1)
		}
	}
	return nil
}
