// Package ffn is the workload of a gated feed-forward layer in block-scaled FP8.
package ffn

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/count"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const (
	maxRows   = 16_384
	maxExtent = 1 << 18 // of hidden and inter; a grid has under 2^16 tiles of 8 rows

	gateUpStage, fullStage = "gate-up", "full"
	silu, gelu, geluTanh   = activation.SiLU, activation.GELU, activation.TanhGELU
)

// actQuantFlag has one choice, so it is no parameter of a case.
var actQuantFlag = sweep.Flag{
	Name: source.ActQuantFlag.Name, Usage: "time a --checkpoint or --model with this `format`, where its own differs", Choices: []string{quant.ActFP8Block.Flag()},
	OmitsDefault: true,
}

// Workload is the FFN.
var Workload = &workload.Workload{
	Name:    "ffn",
	Summary: "Run a gated FFN's projections in block-scaled FP8",
	Example: `  fp4bench ffn --m 8
  fp4bench ffn --m 1..32 --variant unfused,fused,dispatch,tuned
  fp4bench ffn --stage full --hidden 4096 --inter 14336
  fp4bench ffn --stage full --model Qwen3-32B/config.json --tp 2
  fp4bench ffn --checkpoint Qwen3-32B-FP8 --layer model.layers.0.mlp`,
	Flags: slices.Concat([]sweep.Flag{
		{Name: "m", Usage: "`counts` of rows", Default: "8"},
		{Name: "hidden", Usage: "model `widths`, in multiples of 128", Default: "5120", CPUDefault: "512"},
		{Name: "inter", Usage: "inner `widths`, in multiples of 128", Default: "17408", CPUDefault: "768"},
		{Name: "stage", Usage: "the `parts` to time", Choices: []string{gateUpStage, fullStage}},
		{Name: "activation", Usage: "the gate's `functions`", Choices: []string{silu, gelu, geluTanh}},
		actQuantFlag,
	}, sweep.ModelFlags, source.LayerFlags),
	Suite:    []map[string]string{{}},
	GPUSuite: []map[string]string{{"m": "16", "stage": fullStage}},
	Variants: []workload.Variant{
		workload.Define("unfused", "a GEMM for gate, one for up, then the activation", unfusedPlans),
		workload.Define("fused", "the same GEMM once over both, then a strided activation", fusedPlans),
		workload.Define("dispatch", "one of the two, by the rule of dense_ffn_gateup_fused.rs", dispatchPlans),
		workload.Define("cublaslt-unfused", "unfused, on cuBLASLt", cublasLtUnfusedPlans).OnCuBLASLt(),
		workload.Define("cublaslt-fused", "fused, on cuBLASLt", cublasLtFusedPlans).OnCuBLASLt(),
		workload.Define("tuned", "repacked weights, and the activation in the GEMM's epilogue", tunedPlans),
	},
	BatchFlag: "m",
	Cases:     expand,
	EdgeCases: edgeCases,
	Search:    search,
	Open:      open,
}

func expand(v sweep.Values) ([]sweep.Case, error) {
	if err := v.Choices(actQuantFlag.Name).Err; err != nil {
		return nil, err
	}
	if source.IsLayerGiven(v) {
		return checkpointCases(v)
	}
	return modelUse.Expand(v)
}

func cases(v sweep.Values) ([]sweep.Case, error) {
	all, err := sweep.Combine(v.Counts("m", count.ParseList), v.Counts("hidden", count.ParseList), v.Counts("inter", count.ParseList),
		v.Choices("stage"), v.Choices("activation"))
	for _, c := range all {
		if err := validate(c); err != nil {
			return nil, err
		}
	}
	return all, err
}

func validate(c sweep.Case) error {
	if c.Int("m") > maxRows {
		return fmt.Errorf("--m %d is too large: the limit is %d", c.Int("m"), maxRows)
	}
	for _, name := range []string{"hidden", "inter"} {
		if width := c.Int(name); width%block != 0 || width > maxExtent {
			return fmt.Errorf("--%s %d: it must be a multiple of %d, the block that shares a scale, up to %d", name, width, block, maxExtent)
		}
	}
	return nil
}

func edgeCases(large bool) []sweep.Case {
	along := sweep.Along[any]
	grid := func(rows sweep.Axis, hidden, inter int, rest ...sweep.Axis) []sweep.Case {
		return sweep.Grid(append([]sweep.Axis{rows, along("hidden", hidden), along("inter", inter)}, rest...)...)
	}
	gateUp, bothStages, withSiLU := along("stage", gateUpStage), along("stage", gateUpStage, fullStage), along("activation", silu)
	edges := slices.Concat(
		grid(along("m", 1, 4, 5, 8, 16, 17, 64), 1408, 256, gateUp, withSiLU),
		grid(along("m", 1, 33), 128, 128, bothStages, along("activation", silu, gelu, geluTanh)),
		grid(along("m", 5), 640, 384, bothStages, withSiLU, along("data", zeroRowAndBlock, spreadScales)),
		grid(along("m", 16), 256, 256, gateUp, withSiLU, along("data", tinyGateScales)),
		grid(along("m", 3, 17), 128, 4224, gateUp, withSiLU), // whole waves make tiles of two heights
		grid(along("m", 129), 1152, 384, gateUp, withSiLU, along(workload.EveryTiling.Name, workload.EveryTiling.Value)),
		grid(along("m", 65), 256, 256, along("stage", fullStage), withSiLU, along("data", zeroRowAndBlock, spreadScales)),
		grid(along("m", 5, 40), 640, 384, bothStages, withSiLU, sweep.Along("data", hard.KindsOf(tensor.BF16)...)),
		grid(along("m", 70), 640, 384, bothStages, withSiLU, along("data", hard.FirstRow)),
	)
	if large {
		edges = append(edges, grid(along("m", 2), 16384, 65664, gateUp, withSiLU)...)
	}
	return edges
}
