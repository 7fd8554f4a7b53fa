// Package cast is the workload that rounds a tensor to FP4 (E2M1) values, kept in its own dtype.
package cast

import (
	"slices"

	castop "github.com/fp4bench/fp4bench/internal/ops/cast"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

var dtypes = []string{"bf16", "f16", "f32"}

// Workload is the cast.
var Workload = &workload.Workload{
	Name:    "cast",
	Summary: "Round a tensor to FP4 values",
	Example: `  fp4bench cast
  fp4bench cast --size 2^20,2^24,2^28 --variant direct,tuned
  fp4bench cast --preset published
  fp4bench cast --input model.safetensors --tensor lm_head.weight`,
	Flags: append([]sweep.Flag{
		{Name: "size", Usage: "`counts` of elements, such as 2^28, 8.44e9 or 16M,256Mi", Default: "2^28", CPUDefault: "2^20"},
		{Name: "dtype", Usage: "element `types`", Choices: dtypes},
	}, source.Flags...),
	Presets: map[string]map[string]string{
		"published": {"size": "8.44e9", "timing": "end-to-end", "statistic": "mean", "runs": "200", "warmup": "10"},
	},
	Suite:    []map[string]string{{}},
	GPUSuite: []map[string]string{{"size": "2^24", "dtype": "f16,f32"}},
	Exact:    true,
	Variants: []workload.Variant{
		method{name: "original", kernel: kernels.OriginalMethod, round: original}.
			variant("two-sided range masks, then a multiply by the sign"),
		method{name: "direct", kernel: kernels.DirectMethod, round: direct}.
			variant("seven thresholds, then the sign bit ORed back"),
		method{name: "current", kernel: kernels.CurrentMethod, round: current}.
			variant("seven thresholds, then a multiply by +1 or -1"),
		method{name: "inplace", kernel: kernels.InplaceMethod, round: inplace, inPlace: true}.
			variant("in place, holding results as value + 7 (repaired)"),
		method{name: "inplace-v2", kernel: kernels.InplaceV2Method, round: inplaceV2, inPlace: true}.
			variant("in place, holding results as value / 32"),
		method{name: "tuned", kernel: kernels.TunedMethod, round: tuned, inPlace: true, threads: castop.TunedThreads}.
			variant("in place, rounding by addition; keeps NaN and -0"),
		method{name: "inplace-published", kernel: kernels.InplacePublishedMethod, round: inplacePublished, inPlace: true, knownWrong: true}.
			variant("inplace as its Triton source has it, which is wrong"),
	},
	Cases:     cases,
	EdgeCases: edgeCases,
	Search:    search,
	Open:      open,
}

var search = sweep.Search{
	Kinds: func() []sweep.Case {
		size, everyDType := sweep.Along("size", 1), sweep.Along("dtype", dtypes...)
		return slices.Concat(sweep.Grid(size, everyDType), sweep.Grid(size, everyDType, sweep.Along("data", everyPattern)))
	},
	Targets: func(kind sweep.Case) []map[string]int64 {
		if kind.Text("data") == everyPattern {
			return []map[string]int64{{"size": patternCount}}
		}
		return []map[string]int64{{"size": 1}, {"size": 3001}, {"size": 1_300_001}}
	},
	Validate: func(sweep.Case) error { return nil },
}

func cases(v sweep.Values) ([]sweep.Case, error) {
	if source.IsGiven(v) {
		return source.Cases(v)
	}
	return sweep.Combine(v.Counts("size", count.ParseSizes), v.Choices("dtype"))
}

func edgeCases(large bool) []sweep.Case {
	everyDType := sweep.Along("dtype", dtypes...)
	edges := slices.Concat(
		sweep.Grid(sweep.Along("size", 1, 7, 1023, 1025, 65536+3), everyDType),
		sweep.Grid(sweep.Along("size", patternCount), everyDType, sweep.Along("data", everyPattern)),
	)
	if large {
		sizes := sweep.Along[int64]("size", 1<<31+129, 1<<32+129)
		edges = append(edges, sweep.Grid(sizes, everyDType)...)
	}
	return edges
}
