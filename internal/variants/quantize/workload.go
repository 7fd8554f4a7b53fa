// Package quantize is the workload that packs a tensor into 4-bit codes and block scales.
// docs/quantize.md gives the recipes.
package quantize

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

// The values of --scheme.
const nvfp4, mxfp4, e2m1 = quant.NVFP4, quant.MXFP4, quant.E2M1

// The values of --amax.
const amaxGiven, amaxComputed = "given", "compute"

var dtypes = []string{"bf16", "f16", "f32"}

// Workload is the quantiser.
var Workload = &workload.Workload{
	Name:    "quantize",
	Summary: "Pack a tensor into 4-bit codes and block scales",
	Example: `  fp4bench quantize
  fp4bench quantize --scheme nvfp4,mxfp4,e2m1 --amax given,compute
  fp4bench quantize --scheme nvfp4,mxfp4 --recipe compressed-tensors,modelopt
  fp4bench quantize --input model.safetensors --tensor lm_head.weight`,
	Flags: append([]sweep.Flag{
		{Name: "scheme", Usage: "4-bit `formats`", Choices: []string{string(nvfp4), string(mxfp4), string(e2m1)}},
		{Name: "amax", Usage: "`ways` that nvfp4 gets the tensor's largest magnitude", Choices: []string{amaxGiven, amaxComputed}},
		{Name: "recipe", Usage: "`libraries` whose rounding of scales and ties to follow", Choices: recipes},
		{Name: "size", Usage: "`counts` of elements, such as 2^28, 8.44e9 or 16M,256Mi", Default: "2^28", CPUDefault: "2^20"},
		{Name: "dtype", Usage: "element `types`", Choices: dtypes},
	}, source.Flags...),
	Suite:    []map[string]string{{"scheme": "nvfp4,mxfp4"}},
	GPUSuite: []map[string]string{{"size": "2^26", "amax": amaxComputed}, {"size": "2^26", "scheme": string(e2m1)}},
	Exact:    true,
	Recipes:  recipes,
	Variants: []workload.Variant{
		workload.Define("naive", "one plain kernel a step, with intermediates in memory", naivePlans),
		workload.Define("cuda-header", "one kernel, rounding with cuda_fp4.h", fused{kernels.HeaderEncoder, codeByFields}.plans),
		workload.Define("tuned", "one kernel, rounding by addition", fused{kernels.TunedEncoder, codeByAddition}.plans),
	},
	Cases:     cases,
	EdgeCases: edgeCases,
	Search:    search,
	Open:      open,
}

func cases(v sweep.Values) (all []sweep.Case, err error) {
	rules := ruleAxis(v.Choices("scheme"), v.Choices("amax"), v.Choices("recipe"))
	if source.IsGiven(v) {
		all, err = source.Cases(v, rules)
	} else {
		all, err = sweep.Combine(rules, v.Counts("size", count.ParseSizes), v.Choices("dtype"))
	}
	for _, c := range all {
		if err := checkShape(c); err != nil {
			return nil, err
		}
	}
	return all, err
}

// ruleAxis pairs only nvfp4 with the --amax values, as no other scheme has a global scale, and only schemes
// with scales with the recipes. The default recipe is left out, so that its rows have the names they always had.
func ruleAxis(schemes, amaxModes, chosen sweep.Axis) sweep.Axis {
	for _, axis := range []sweep.Axis{schemes, amaxModes, chosen} {
		if axis.Err != nil {
			return axis
		}
	}
	var axis sweep.Axis
	for _, point := range schemes.Points {
		parts := []sweep.Axis{{Points: [][]sweep.Param{point}}}
		if quant.Format(point[0].Value) == nvfp4 {
			parts = append(parts, amaxModes)
		}
		if quant.Format(point[0].Value) != e2m1 {
			parts = append(parts, chosen)
		}
		for _, c := range sweep.Grid(parts...) {
			axis.Points = append(axis.Points, slices.DeleteFunc(c.Params, func(p sweep.Param) bool { return p == sweep.P("recipe", torchao) }))
		}
	}
	return axis
}

func checkShape(c sweep.Case) error {
	s := quant.Format(c.Text("scheme"))
	spec, err := source.Spec(c)
	switch {
	case err != nil || s == e2m1 || lastAxis(spec)%s.Block() == 0:
		return err
	case c.Path("input") == "":
		return fmt.Errorf("--size %d is not a multiple of %d, the block of %s: try %d",
			spec.Elements(), s.Block(), s, tensor.RoundUp(spec.Elements(), s.Block()))
	}
	return fmt.Errorf("%s has shape %v, and %s needs a last axis that is a multiple of %d: choose another tensor, or --scheme e2m1",
		describeInput(c), spec.Shape, s, s.Block())
}

func describeInput(c sweep.Case) string {
	if c.Path("input") == "" {
		return "the input"
	}
	return fmt.Sprintf("%s: tensor %q", c.Path("input"), c.Text("tensor"))
}

// lastAxis takes a scalar as one element.
func lastAxis(spec tensor.Spec) int64 {
	if len(spec.Shape) == 0 {
		return 1
	}
	return spec.Shape[len(spec.Shape)-1]
}
