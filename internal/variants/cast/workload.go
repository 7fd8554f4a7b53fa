// Package cast is the workload that rounds a tensor to FP4 (E2M1) values, kept in its own dtype.
package cast

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/count"
	"github.com/fp4bench/fp4bench/internal/variants"
)

var dtypes = []string{"bf16", "f16", "f32"}

// Workload is the cast.
var Workload = &variants.Workload{
	Name:    "cast",
	Summary: "Round a tensor to FP4 values",
	Example: `  fp4bench cast
  fp4bench cast --size 2^20,2^24,2^28 --variant direct,tuned
  fp4bench cast --preset published
  fp4bench cast --input model.safetensors --tensor lm_head.weight`,
	Flags: append([]variants.Flag{
		{Name: "size", Usage: "`counts` of elements, such as 2^28, 8.44e9 or 16M,256Mi", Default: "2^28", CPUDefault: "2^20"},
		{Name: "dtype", Usage: "element `types`", Choices: dtypes},
	}, variants.InputFlags...),
	Presets: map[string]map[string]string{
		"published": {"size": "8.44e9", "timing": "end-to-end", "statistic": "mean", "runs": "200", "warmup": "10"},
	},
	Suite:    []map[string]string{{}},
	GPUSuite: []map[string]string{{"size": "2^24", "dtype": "f16,f32"}},
	Exact:    true,
	Variants: []variants.Variant{
		method{name: "original", round: original}.variant("two-sided range masks, then a multiply by the sign"),
		method{name: "direct", round: direct}.variant("seven thresholds, then the sign bit ORed back"),
		method{name: "current", round: current}.variant("seven thresholds, then a multiply by +1 or -1"),
		method{name: "inplace", round: inplace, inPlace: true}.variant("in place, parking results at value + 7 (repaired)"),
		method{name: "inplace-v2", round: inplaceV2, inPlace: true}.variant("in place, parking results at value / 32"),
		method{name: "tuned", round: tuned, inPlace: true, threads: []int64{1024, 512, 256, 128}}.variant("in place, rounding by addition; keeps NaN and -0"),
		method{name: "inplace-published", round: inplacePublished, inPlace: true, knownWrong: true}.variant("inplace as published, which is wrong"),
	},
	Cases:     cases,
	EdgeCases: edgeCases,
	Open:      open,
}

func cases(v variants.Values) ([]variants.Case, error) {
	if v.UsesInput() {
		return v.InputCases()
	}
	return variants.Sweep(v.Counts("size", count.ParseSizes), v.Choices("dtype"))
}

func edgeCases(large bool) []variants.Case {
	everyDType := variants.Along("dtype", dtypes...)
	edges := slices.Concat(
		variants.Grid(variants.Along("size", 1, 7, 1023, 1025, 65536+3), everyDType),
		variants.Grid(variants.Along("size", patternCount), everyDType, variants.Along("data", everyPattern)),
	)
	if large {
		sizes := variants.Along[int64]("size", 1<<31+129, 1<<32+129)
		edges = append(edges, variants.Grid(sizes, everyDType)...)
	}
	return edges
}
