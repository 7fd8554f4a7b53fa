package source

import (
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// ActQuantFlag chooses the activations' format. A case with 16-bit activations omits the parameter.
var ActQuantFlag = sweep.Flag{Name: "act-quant", Usage: "quantise the activations to these `formats`", Choices: quant.ActQuants(), OmitsDefault: true}

// ActQuantOf is a case's format.
func ActQuantOf(c sweep.Case) quant.ActQuant { return quant.ActQuantOf(c.Text(ActQuantFlag.Name)) }

// ActQuantAxis has a point for each value of the flag. That of none is empty.
func ActQuantAxis(v sweep.Values) sweep.Axis { return withoutDefault(v, ActQuantFlag) }

// withoutDefault is a flag's axis, with an empty point for its first choice.
func withoutDefault(v sweep.Values, flag sweep.Flag) sweep.Axis {
	axis := v.Choices(flag.Name)
	for i, point := range axis.Points {
		if point[0].Value == flag.Choices[0] {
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

// QuantisedKinds is a Search's More, for a kernel whose requirements mention act_quant. A kind with ordinary data gets every format
// that suits them best. One with hard values gets one of those, to keep verify short, and one with exact answers gets none.
func QuantisedKinds(kind sweep.Case, r sweep.Requirement) (kinds []sweep.Case) {
	data := kind.Text("data")
	if !r.Mentions("act_quant") || data != "" && !hard.Is(data) {
		return nil
	}
	fewest := r.Unmet(kind)
	for _, format := range quant.ActQuants()[1:] {
		quantised := WithActQuant(kind, quant.ActQuantOf(format))
		unmet := r.Unmet(quantised)
		if unmet < fewest {
			kinds, fewest = nil, unmet
		}
		if unmet == fewest {
			kinds = append(kinds, quantised)
		}
	}
	if data == "" || kinds == nil {
		return kinds
	}
	return kinds[int(crc32.ChecksumIEEE([]byte(kind.String()))>>1)%len(kinds):][:1]
}

// CheckActBlocks refuses a GEMM's K, which the user knows by that name, if it does not fill the format's blocks.
func CheckActBlocks(format quant.ActQuant, name string, k int64) error {
	if !format.FitsBlocks(k) {
		return fmt.Errorf("%s activations need %s to be a multiple of their block, %d, and it is %d", format, name, format.Block(), k)
	}
	return nil
}
