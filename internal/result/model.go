package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Model says which rows make up one decoding step of a model, at one point of a sweep.
type Model struct {
	Name     string `json:"name"`
	Config   string `json:"config,omitempty"`
	Workload string `json:"workload"`
	TP       int64  `json:"tp"`
	// EP counts the expert-parallel ranks, if there are several.
	EP int64 `json:"ep,omitempty"`
	// Tokens is how many tokens a step decodes at once.
	Tokens int64 `json:"tokens"`
	// Params is what the layers' rows have in common. With a layer's Shape, it is a row's Params.
	Params map[string]string `json:"params"`
	Layers []Layer           `json:"layers"`
	// Untimed lists the layers that no workload can run as they are. With any, there is no total.
	Untimed []Untimed `json:"untimed,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
	// Warnings says where a layer was timed in another format or shape than its own. File.Warnings repeats them.
	Warnings []string `json:"warnings,omitempty"`
	// PerTokenNS holds each variant's Total for scripts. Reports work from the rows.
	PerTokenNS map[string]float64 `json:"per_token_ns,omitempty"`
	// FloorPerTokenNS is the same sum of the rows' floors.
	FloorPerTokenNS float64 `json:"floor_per_token_ns,omitempty"`
	// RooflinePerTokenNS is the same sum of the rows' rooflines.
	RooflinePerTokenNS float64 `json:"limit_per_token_ns,omitempty"`

	// Format names the layers' formats. Only `fp4bench model` sets it and the fields below.
	Format string `json:"format,omitempty"`
	// Head is the LM head, which is in no total. Its Shape has all the parameters of its row.
	Head           Layer   `json:"head,omitzero"`
	HeadPerTokenNS float64 `json:"head_per_token_ns,omitempty"`
	// The sizes are one shard's.
	WeightBytes     int64 `json:"weight_bytes,omitempty"`
	KVBytesPerToken int64 `json:"kv_bytes_per_token,omitempty"`
	// Fits says whether the GPU holds the weights, and KVTokens how many tokens the rest of its memory would cache.
	Fits     *bool `json:"fits,omitempty"`
	KVTokens int64 `json:"kv_tokens,omitempty"`
	// AllReduceBytes is the size of a step's partial sums.
	AllReduceBytes int64   `json:"all_reduce_bytes,omitempty"`
	SQNR           float64 `json:"sqnr_db,omitempty"`
}

// TokensParam is left out of the Shape of a layer that has its own Workload, if it equals the model's Tokens.
const TokensParam = "tokens"

// StandIn is the variant whose rows count where a layer's workload lacks the variant that is summed.
const StandIn = "tuned"

// sharedParams holds the parameters of a layer's rows that are not in its Shape.
func (m Model) sharedParams(layer Layer) map[string]string {
	if layer.Workload != "" {
		return map[string]string{TokensParam: fmt.Sprint(m.Tokens)}
	}
	return m.Params
}

// AddLayer works out the Shape from the parameters of the layer's rows. It adds to the calls of a layer that is
// otherwise the same, if there is one.
func (m *Model) AddLayer(layer Layer, params map[string]string) {
	shared := m.sharedParams(layer)
	layer.Shape = maps.Clone(params)
	maps.DeleteFunc(layer.Shape, func(name, value string) bool { return shared[name] == value })
	i := slices.IndexFunc(m.Layers, func(l Layer) bool { return l.Name == layer.Name && maps.Equal(l.Shape, layer.Shape) })
	if i < 0 {
		m.Layers = append(m.Layers, layer)
		return
	}
	m.Layers[i].Calls += layer.Calls
}

// Layer is a shape that a step runs Calls times.
type Layer struct {
	Name  string            `json:"name"`
	Shape map[string]string `json:"shape"`
	Calls int64             `json:"calls"`
	// Variant, if set, is the only variant that runs the layer. Its row counts in every Total.
	Variant string `json:"variant,omitempty"`
	// Workload is set if it is not the model's. The model's Params then do not apply.
	Workload string `json:"workload,omitempty"`
}

// Untimed is a kind of layer that has no rows.
type Untimed struct {
	Name   string `json:"name"`
	Calls  int64  `json:"calls"`
	Reason string `json:"reason"`
}

// Reasons has a line for each reason, which names its layers.
func Reasons(layers []Untimed) (lines []string) {
	var reasons []string
	names := map[string][]string{}
	for _, l := range layers {
		if names[l.Reason] == nil {
			reasons = append(reasons, l.Reason)
		}
		if !slices.Contains(names[l.Reason], l.Name) {
			names[l.Reason] = append(names[l.Reason], l.Name)
		}
	}
	for _, reason := range reasons {
		lines = append(lines, strings.Join(names[reason], ", ")+": "+reason)
	}
	return lines
}

// Total is a variant's rows summed over a model's layers.
type Total struct {
	Variant, Baseline string
	// Gap says why there is no sum, as one that left out a layer would mislead.
	Gap string
	// The times are those of one token.
	TimeNS, FloorNS float64
	// RooflineNS sums the layers' rooflines, and ComputeBoundNS only those of compute-bound layers.
	RooflineNS, ComputeBoundNS float64
	// LayerNS and LayerRooflineNS hold each layer's part of TimeNS and RooflineNS.
	LayerNS, LayerRooflineNS []float64
	// Operations are those of one token.
	Operations float64
}

// Totals has one Total for each model of the file and each variant.
func (f *File) Totals() [][]Total {
	byCase := map[string][]Row{}
	for _, row := range f.Results {
		key := Row{Workload: row.Workload, Params: row.Params}.identity(nil)
		byCase[key] = append(byCase[key], row)
	}
	all := make([][]Total, len(f.Models))
	for i, m := range f.Models {
		var layerRows [][]Row
		var raced []Row
		for _, layer := range m.Layers {
			params := map[string]string{}
			maps.Copy(params, m.sharedParams(layer))
			maps.Copy(params, layer.Shape)
			rows := byCase[Row{Workload: cmp.Or(layer.Workload, m.Workload), Params: params}.identity(nil)]
			layerRows = append(layerRows, rows)
			if layer.Variant == "" {
				raced = append(raced, rows...)
			}
		}
		if len(raced) == 0 {
			raced = slices.Concat(layerRows...)
		}
		for _, row := range raced {
			if !slices.ContainsFunc(all[i], func(t Total) bool { return t.Variant == row.Variant }) {
				all[i] = append(all[i], m.total(row.Variant, layerRows, f.Settings.Statistic))
			}
		}
	}
	return all
}

// countedVariant is the variant whose row stands for a layer in another's Total.
func (m Model) countedVariant(layer Layer, variant string, layerRows [][]Row) string {
	if layer.Variant != "" {
		return layer.Variant
	}
	for i, other := range m.Layers {
		if other.Workload == layer.Workload && slices.ContainsFunc(layerRows[i], func(r Row) bool { return r.Variant == variant }) {
			return variant
		}
	}
	return StandIn
}

func (m Model) total(variant string, layerRows [][]Row, statistic string) Total {
	if len(m.Untimed) > 0 {
		return Total{Variant: variant, Gap: m.Untimed[0].Name + " not timed"}
	}
	total, floored := Total{Variant: variant}, true
	for i, layer := range m.Layers {
		counted := m.countedVariant(layer, variant, layerRows)
		at := slices.IndexFunc(layerRows[i], func(r Row) bool { return r.Variant == counted })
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
		total.RooflineNS += share * row.RooflineNS()
		total.Operations += share * row.Operations
		if row.IsComputeBound() {
			total.ComputeBoundNS += share * row.ComputeBoundNS
		}
		total.LayerNS, total.LayerRooflineNS = append(total.LayerNS, share*row.Time(statistic)), append(total.LayerRooflineNS, share*row.RooflineNS())
		floored = floored && row.FloorNS > 0
		if layer.Variant == "" && (layer.Workload == "" || total.Baseline == "") {
			total.Baseline = row.Baseline
		}
	}
	if !floored {
		total.FloorNS, total.RooflineNS = 0, 0
	}
	return total
}

// HeadNS is the time of a step's LM head, or 0 if it has none.
func (f *File) HeadNS(m Model) float64 {
	for _, row := range f.Results {
		if row.Workload == m.Workload && row.Variant == m.Head.Variant && maps.Equal(row.Params, m.Head.Shape) && row.Ranked() {
			return row.Time(f.Settings.Statistic)
		}
	}
	return 0
}

func (m *Model) fitInto(d Device) {
	if d.Kind == CPU || d.MemoryBytes == 0 || m.WeightBytes == 0 {
		return
	}
	m.Fits = new(m.WeightBytes <= d.MemoryBytes)
	if *m.Fits && m.KVBytesPerToken > 0 {
		m.KVTokens = (d.MemoryBytes - m.WeightBytes) / m.KVBytesPerToken
	}
}

// SetModels records the models that the rows stand for, with their times per token and their warnings.
func (f *File) SetModels(models []Model) {
	f.Models = models
	for i, totals := range f.Totals() {
		f.Models[i].PerTokenNS = map[string]float64{}
		f.Models[i].HeadPerTokenNS = f.HeadNS(f.Models[i]) / float64(f.Models[i].Tokens)
		f.Models[i].fitInto(f.Device)
		for _, total := range totals {
			if total.Gap == "" {
				f.Models[i].PerTokenNS[total.Variant], f.Models[i].FloorPerTokenNS = total.TimeNS, total.FloorNS
				f.Models[i].RooflinePerTokenNS = total.RooflineNS
			}
		}
		warnings := slices.Clone(f.Models[i].Warnings)
		for _, reason := range Reasons(f.Models[i].Untimed) {
			warnings = append(warnings, "no total without "+reason)
		}
		for _, warning := range warnings {
			if named := f.Models[i].Name + ": " + warning; !slices.Contains(f.Warnings, named) {
				f.Warnings = append(f.Warnings, named)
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
