package hard

import (
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Axis pairs each of the dtypes with its kinds, for a grid of edge cases. between comes between the two parameters.
func Axis(dtypes []string, between ...sweep.Axis) (axis sweep.Axis) {
	for _, dtype := range dtypes {
		axes := append([]sweep.Axis{sweep.Along("dtype", dtype)}, between...)
		for _, c := range sweep.Grid(append(axes, sweep.Along("data", KindsOf(tensor.FromFlag(dtype))...))...) {
			axis.Points = append(axis.Points, c.Params)
		}
	}
	return axis
}

// Scales gives synthetic weights the scales of that kind. Any other kind leaves them alone.
func Scales(s quant.Shape, host tensor.Host, kind string) {
	switch kind {
	case SignedScales:
		s.MixInOddScales(host)
	case SubnormalScales:
		s.MakeScalesSubnormal(host)
	}
}
