// Package quantize is the workload that packs a tensor into 4-bit or 8-bit codes and their scales. docs/formats.md gives the recipes.
package quantize

import (
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// The values of --scheme.
const nvfp4, mxfp4, e2m1 = quant.NVFP4, quant.MXFP4, quant.E2M1

// The values of --amax.
const amaxGiven, amaxComputed = "given", "compute"

var dtypes = []string{"bf16", "f16", "f32"}

// Workload is the quantiser.
var Workload = &workload.Workload{
	Name:    "quantize",
	Summary: "Pack a tensor into 4-bit or 8-bit codes and their scales",
	Example: `  fp4bench quantize
  fp4bench quantize --scheme nvfp4,mxfp4,e2m1 --amax given,compute
  fp4bench quantize --scheme nvfp4,mxfp4 --recipe compressed-tensors,modelopt
  fp4bench quantize --scheme fp8-block,fp8-token,int8-token --k 4096,8192
  fp4bench quantize --scheme nvfp4,mxfp8 --scale-layout swizzled --k 8192
  fp4bench quantize --input model.safetensors --tensor lm_head.weight`,
	Flags: append([]sweep.Flag{
		{Name: "scheme", Usage: "`formats` of the codes and scales", Choices: []string{
			string(nvfp4), string(mxfp4), string(e2m1), string(fp8Block), string(fp8Token), string(fp8Tensor), string(int8Token), string(mxfp8),
		}},
		{Name: "amax", Usage: "`ways` that nvfp4 gets the tensor's largest magnitude", Choices: []string{amaxGiven, amaxComputed}},
		{Name: "recipe", Usage: "`libraries` whose rounding of FP4 scales and ties to follow", Choices: recipes},
		{Name: "scale-layout", Usage: "`layouts` of one-byte scales; swizzled is Blackwell's 128x4 tiles", Choices: quant.ScaleLayouts},
		{Name: "size", Usage: "`counts` of elements, such as 2^28, 8.44e9 or 16M,256Mi", Default: "2^28", CPUDefault: "2^20"},
		{Name: "k", Usage: "`lengths` of a row, where the scheme or the layout depends on that", Default: "4096"},
		{Name: "dtype", Usage: "element `types`", Choices: dtypes},
	}, source.Flags...),
	Suite:        []map[string]string{{"scheme": "nvfp4,mxfp4"}},
	GPUSuite:     []map[string]string{{"size": "2^26", "amax": amaxComputed}, {"size": "2^26", "scheme": string(e2m1)}},
	Exact:        true,
	Recipes:      recipes,
	ScaleLayouts: quant.ScaleLayouts,
	Variants: []workload.Variant{
		workload.Define("naive", "one plain kernel a step, with intermediates in memory", naivePlans),
		workload.Define("cuda-header", "one kernel, rounding with cuda_fp4.h", headerPlans),
		workload.Define("tuned", "one kernel, rounding by addition", tunedPlans),
	},
	Cases:     cases,
	EdgeCases: edgeCases,
	Search:    search,
	Open:      open,
}
