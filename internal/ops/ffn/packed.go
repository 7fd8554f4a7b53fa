package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// gatedWarps are autotuned. They decide the occupancy, and so how full the last wave is.
var gatedWarps = []int64{4, 2, 3, 6, 8}

// Repack writes weights in the packed FP8 layout, which serves any number of rows.
func Repack(w tensor.Spec, packed kernels.Pointer) launch.Launch {
	shape := quant.Scheme{Weights: quant.FP8, Activations: tensor.BF16}.Shape(w.Shape[1], w.Shape[0])
	return pack.Of(shape).RepackHalves(kernels.At(w.Name), packed)
}

func (p Planner) packedParams(a, w Matrix, output kernels.Pointer, n int64) kernels.PackedGemmParams {
	return kernels.PackedGemmParams{Problem: p.gemmParams(a, w, output, n), PDL: p.PDL}
}

// Down multiplies by n rows of packed weights.
func (p Planner) Down(a, w Matrix, output kernels.Pointer, n int64) ops.Pass {
	mma := p.mma(kernels.FFNDown, p.GPU.N8Tiles(p.M), gemmWarps, n, p.packedParams(a, w, output, n))
	all := append([]ops.Candidate{p.mmaCandidate(mma, n, w.K)}, p.wgmmaCandidates(a, w, output, n, kernels.NotGated)...)
	return ops.CostsOf(p.GPU).Cheapest(all).Pass()
}

// GatedCandidates lists the kernels and tiles for the gate and up GEMM, with the activation as its epilogue.
func (p Planner) GatedCandidates(a, w Matrix, output kernels.Pointer) (all []ops.Candidate) {
	n, code := 2*p.Inter, activation.Codes[p.Activation]
	params := kernels.GatedGemmParams{Gemm: p.packedParams(a, w, output, n), Activation: code}
	for _, warps := range gatedWarps {
		all = append(all, p.mmaCandidate(p.mma(kernels.FFNGated, p.GPU.N8Tiles(p.M), warps, n, params), n, w.K))
	}
	return append(all, p.wgmmaCandidates(a, w, output, n, code)...)
}

// Gated is the cheapest of GatedCandidates. If that is on mma.sync, it has each of gatedWarps, for autotuning.
func (p Planner) Gated(a, w Matrix, output kernels.Pointer) (passes []ops.Pass) {
	all := p.GatedCandidates(a, w, output)
	if cheapest := ops.CostsOf(p.GPU).Cheapest(all).Pass(); cheapest.FP8Accumulation {
		return []ops.Pass{cheapest}
	}
	for _, c := range all[:len(gatedWarps)] {
		passes = append(passes, c.Pass())
	}
	return passes
}

func (p Planner) mmaCandidate(l launch.Launch, n, k int64) ops.Candidate {
	warps, columns, n8Tiles := l.Block.X/kernels.WarpLanes, n/l.Grid.Y, p.GPU.N8Tiles(p.M)
	rows := min(p.M, n8Tiles*kernels.N8Rows)
	pass := ops.Pass{Launches: []launch.Launch{l}, Description: fmt.Sprintf("%d warps a block", warps)}
	return ops.Candidate{Name: fmt.Sprint("mma ", warps), Pass: func() ops.Pass { return pass }, Work: []ops.Work{{
		Kernel: ops.FFN, CTAs: float64(l.Grid.Count()), SMs: p.GPU.SMs, CTAsPerSM: p.GPU.Wave(l) / p.GPU.SMs,
		Warps: warps, KTiles: float64(k/block) / float64(warps), Tiles: float64(columns / kernels.TileColumns), N8Tiles: float64(n8Tiles), Depth: 1,
		LoadBytes: float64(k * (columns + rows)), DRAMBytes: float64(n * k), Outputs: float64(rows * columns),
	}}}
}
