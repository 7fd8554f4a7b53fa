package source

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// ActQuantFlag chooses the activations' format. A case with 16-bit activations omits the parameter.
var ActQuantFlag = sweep.Flag{Name: "act-quant", Usage: "quantise the activations to these `formats`", Choices: quant.ActQuants()}

// ActQuantOf is a case's format.
func ActQuantOf(c sweep.Case) quant.ActQuant { return quant.ActQuantOf(c.Text(ActQuantFlag.Name)) }

// ActQuantAxis has a point for each value of the flag. That of none is empty.
func ActQuantAxis(v sweep.Values) sweep.Axis {
	axis := v.Choices(ActQuantFlag.Name)
	for i, point := range axis.Points {
		if quant.ActQuantOf(point[0].Value) == quant.ActNone {
			axis.Points[i] = nil
		}
	}
	return axis
}

// EveryActQuant has a point for each format but none, for a grid of edge cases.
func EveryActQuant() sweep.Axis { return sweep.Along(ActQuantFlag.Name, quant.ActQuants()[1:]...) }

// WithActQuant is a case of 16-bit activations, with those in a format.
func WithActQuant(c sweep.Case, format quant.ActQuant) sweep.Case {
	c.Params = append(slices.Clip(c.Params), sweep.P(ActQuantFlag.Name, format))
	return c
}

// CheckActBlocks refuses a GEMM's K, which the user knows by that name, if it does not fill the format's blocks.
func CheckActBlocks(format quant.ActQuant, name string, k int64) error {
	if !format.FitsBlocks(k) {
		return fmt.Errorf("%s activations need %s to be a multiple of their block, %d, and it is %d", format, name, format.Block(), k)
	}
	return nil
}
