// Package loss is the report of what quantising does to a model's weights.
package loss

import (
	"fmt"
	"math"

	"github.com/fp4bench/fp4bench/internal/quant"
)

// Caveat goes with every report.
const Caveat = "This is the error of the weights, and not the quality of the model: it takes no account of activations, " +
	"of calibration, or of how much a layer matters."

// Report is the result of `fp4bench accuracy`. docs/commands.md gives its fields.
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
	// Clipped and Flushed are fractions of the weights.
	Clipped float64 `json:"clipped"`
	Flushed float64 `json:"flushed"`
}

// Decibels is the SQNR, or infinity.
func (r Row) Decibels() float64 {
	if r.SQNR == nil {
		return math.Inf(1)
	}
	return *r.SQNR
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

// Scheme is a way to quantise. Only FP4 has a Recipe, and only integers have a Group.
type Scheme struct {
	Format quant.Format `json:"scheme"`
	Recipe string       `json:"recipe,omitempty"`
	Group  int64        `json:"group_size,omitempty"`
}

// Title is such as "nvfp4, modelopt" or "int4, groups of 128".
func (s Scheme) Title() string {
	switch {
	case s.Recipe != "":
		return fmt.Sprintf("%s, %s", s.Format, s.Recipe)
	case s.Format == quant.FP8Channel || s.Format == quant.MXFP8:
		return string(s.Format)
	case s.Group < 0:
		return fmt.Sprintf("%s, one group", s.Format)
	case s.Group > 0:
		return fmt.Sprintf("%s, groups of %d", s.Format, s.Group)
	}
	return fmt.Sprintf("%s, blocks of %d×%[2]d", s.Format, quant.FP8Block)
}
