package accuracy

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Flags choose the schemes.
var Flags = []sweep.Flag{
	{Name: "scheme", Usage: "`formats` to quantise to", Default: "nvfp4,mxfp4,int4,fp8", Choices: []string{"nvfp4", "mxfp4", "int4", "fp8", "int8", "int2", "fp8-channel", "mxfp8"}},
	{Name: "recipe", Usage: "`libraries` whose FP4 rounding to follow", Default: quant.Torchao, Choices: quant.Recipes},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, where -1 is all of K", Default: "128", Choices: []string{"128", "16", "32", "64", "256", "-1"}},
}

// Schemes pairs each FP4 format with each recipe, and each integer format with each group size.
func Schemes(v sweep.Values) (all []loss.Scheme, err error) {
	formats, recipes, groups := v.Choices("scheme"), v.Choices("recipe"), v.Choices("group-size")
	for _, axis := range []sweep.Axis{formats, recipes, groups} {
		if axis.Err != nil {
			return nil, axis.Err
		}
	}
	used := map[string]bool{}
	for _, point := range formats.Points {
		format, axes := quant.Format(point[0].Value), []sweep.Axis{}
		switch {
		case format.IsFP4():
			axes, used["recipe"] = append(axes, recipes), true
		case format.IsInteger():
			axes, used["group-size"] = append(axes, groups), true
		}
		for _, c := range sweep.Grid(axes...) {
			all = append(all, loss.Scheme{Format: format, Recipe: c.Text("recipe"), Group: c.Int("group-size")})
		}
	}
	for _, name := range []string{"recipe", "group-size"} {
		if v.Given(name) && !used[name] {
			return nil, fmt.Errorf("--%s applies to none of --scheme %s", name, v.Text("scheme"))
		}
	}
	return all, nil
}

// shapeIn is a matrix's shape under the scheme. The scales of integer weights take the matrix's dtype, or bf16 if that
// is f32.
func shapeIn(s loss.Scheme, k, n int64, dtype tensor.DType) quant.Shape {
	if dtype == tensor.F32 {
		dtype = tensor.BF16
	}
	return quant.Scheme{Weights: s.Format, Group: s.Group, Activations: dtype}.Shape(k, n)
}

// storedBits counts the codes, the scales and the zero points, and no padding.
func storedBits(s quant.Shape) int64 {
	if s.Format.IsInteger() {
		return s.N * (s.K*s.Format.Bits() + s.Groups()*(8*s.DType.Size()+s.Format.Bits()))
	}
	return 8 * tensor.TotalBytes(s.Tensors()...)
}
