package accuracy

import (
	"cmp"
	"math"
	"slices"
)

// Caveat goes with every report.
const Caveat = "This is the error of the weights, and not the quality of the model: it takes no account of activations, " +
	"of calibration, or of how much a layer matters."

// Report is what `fp4bench accuracy` finds. docs/accuracy.md gives its fields.
type Report struct {
	Model    string `json:"model"`
	Complete bool   `json:"complete"`
	// Schemes sums up each scheme over all the layers.
	Schemes []Row `json:"schemes"`
	// Layers has the worst first.
	Layers []Row    `json:"layers"`
	Notes  []string `json:"notes"`
}

// Row is what one scheme does to one layer, or to all.
type Row struct {
	Name string `json:"name,omitempty"`
	K    int64  `json:"k,omitempty"`
	N    int64  `json:"n,omitempty"`
	// Number is the layer's place among the model's, from 0.
	Number int `json:"-"`
	Scheme
	Weights       int64   `json:"weights"`
	BitsPerWeight float64 `json:"bits_per_weight"`
	// SQNR is nil where there is no error, as JSON has no infinity.
	SQNR     *float64 `json:"sqnr_db"`
	MaxError float64  `json:"max_error"`
	// Clipped and Flushed are shares of the weights.
	Clipped float64 `json:"clipped"`
	Flushed float64 `json:"flushed"`
}

func newRow(s Scheme, l loss) Row {
	count := float64(l.weights)
	row := Row{
		Scheme: s, Weights: l.weights, BitsPerWeight: float64(l.bits) / count, MaxError: math.Float64frombits(l.largest),
		Clipped: float64(l.clipped) / count, Flushed: float64(l.flushed) / count,
	}
	if l.noise > 0 {
		row.SQNR = new(10 * math.Log10(l.signal/l.noise))
	}
	return row
}

// Decibels is the SQNR, or infinity.
func (r Row) Decibels() float64 {
	if r.SQNR == nil {
		return math.Inf(1)
	}
	return *r.SQNR
}

func sortWorstFirst(rows []Row) {
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(a.Decibels(), b.Decibels()) })
}

// LayersIn lists one scheme's rows, the worst first.
func (r *Report) LayersIn(s Scheme) (rows []Row) {
	for _, row := range r.Layers {
		if row.Scheme == s {
			rows = append(rows, row)
		}
	}
	return rows
}
