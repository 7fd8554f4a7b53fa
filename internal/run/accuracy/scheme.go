package accuracy

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/quantizer"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// Flags choose the schemes.
var Flags = []sweep.Flag{
	{Name: "scheme", Usage: "`formats` to quantise to", Default: "nvfp4,mxfp4,int4,fp8", Choices: []string{"nvfp4", "mxfp4", "int4", "fp8", "int8", "int2"}},
	{Name: "recipe", Usage: "`libraries` whose FP4 rounding to follow", Default: quantizer.Torchao, Choices: quantizer.Recipes},
	{Name: "group-size", Usage: "`counts` of integer weights to a scale, where -1 is all of K", Default: "128", Choices: []string{"128", "16", "32", "64", "256", "-1"}},
}

// Scheme is a way to quantise. Only FP4 has a Recipe, and only integers have a Group.
type Scheme struct {
	Format weights.Format `json:"scheme"`
	Recipe string         `json:"recipe,omitempty"`
	Group  int64          `json:"group_size,omitempty"`
}

// Schemes pairs each FP4 format with each recipe, and each integer format with each group size.
func Schemes(v sweep.Values) (all []Scheme, err error) {
	formats, recipes, groups := v.Choices("scheme"), v.Choices("recipe"), v.Choices("group-size")
	for _, axis := range []sweep.Axis{formats, recipes, groups} {
		if axis.Err != nil {
			return nil, axis.Err
		}
	}
	used := map[string]bool{}
	for _, point := range formats.Points {
		format, axes := weights.Format(point[0].Value), []sweep.Axis{}
		switch {
		case format.IsFP4():
			axes, used["recipe"] = append(axes, recipes), true
		case format.IsInteger():
			axes, used["group-size"] = append(axes, groups), true
		}
		for _, c := range sweep.Grid(axes...) {
			all = append(all, Scheme{format, c.Text("recipe"), c.Int("group-size")})
		}
	}
	for _, name := range []string{"recipe", "group-size"} {
		if v.Given(name) && !used[name] {
			return nil, fmt.Errorf("--%s applies to none of --scheme %s", name, v.Text("scheme"))
		}
	}
	return all, nil
}

// Title is such as "nvfp4, modelopt" or "int4, groups of 128".
func (s Scheme) Title() string {
	switch {
	case s.Recipe != "":
		return fmt.Sprintf("%s, %s", s.Format, s.Recipe)
	case s.Group < 0:
		return fmt.Sprintf("%s, one group", s.Format)
	case s.Group > 0:
		return fmt.Sprintf("%s, groups of %d", s.Format, s.Group)
	}
	return fmt.Sprintf("%s, blocks of %d×%[2]d", s.Format, weights.FP8Block)
}

// shape is a matrix in the scheme. Integers' scales have its own 16-bit type.
func (s Scheme) shape(k, n int64, dtype tensor.DType) weights.Shape {
	shape := weights.Shape{K: k, N: n, Format: s.Format, Group: max(s.Group, s.Format.Block()), DType: dtype}
	if s.Group < 0 {
		shape.Group = k
	}
	if dtype == tensor.F32 {
		shape.DType = tensor.BF16
	}
	return shape
}

// storedBits counts the codes, the scales and the zero points, and no padding.
func storedBits(s weights.Shape) int64 {
	if s.Format.IsInteger() {
		return s.N * (s.K*s.Format.Bits() + s.Groups()*(8*s.DType.Size()+s.Format.Bits()))
	}
	return 8 * tensor.TotalBytes(s.Tensors()...)
}
