package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// gatedWarps are autotuned. They decide the occupancy, and so how full the last wave is.
var gatedWarps = []int64{4, 2, 3, 6, 8}

// Repack writes weights in the layout of kernels/ffn/weights.cuh, which serves any number of rows.
func Repack(w tensor.Spec, packed kernels.Pointer) launch.Launch {
	half, k := w.Shape[0]/2, w.Shape[1]
	return launch.Launch{
		Kernel: kernels.FFNPack,
		Config: launch.Config{Grid: launch.Dim{X: half / kernels.OctetRows, Y: k / block}, Block: launch.Dim{X: kernels.FFNPackThreads}},
		Params: kernels.FFNPackParams{W: kernels.At(w.Name), Packed: packed, Half: half, K: k},
	}
}

func (p Planner) packedParams(a, w Matrix, output kernels.Pointer, n int64) kernels.PackedGemmParams {
	return kernels.PackedGemmParams{Product: p.gemmParams(a, w, output, n), Overlapped: p.PDL}
}

// PackedGEMM multiplies by n rows of packed weights.
func (p Planner) PackedGEMM(a, w Matrix, output kernels.Pointer, n int64) launch.Launch {
	if p.UsesWgmma(n) {
		return p.wgmma(p.cheapestTiling(n, w.K), a, w, output, n, kernels.NotGated)
	}
	return p.mma(kernels.FFNDown, p.GPU.Octets(p.M), gemmWarps, n, p.packedParams(a, w, output, n))
}

// Gated lists the candidates for gate, up and the activation in one launch on packed weights. Of wgmma's tilings it has
// only the cheapest, unless everyTiling is set.
func (p Planner) Gated(a, w Matrix, output kernels.Pointer, everyTiling bool) (passes []ops.Pass) {
	n, code := 2*p.Inter, activation.Codes[p.Activation]
	if p.UsesWgmma(n) {
		tilings := []tiling{p.cheapestTiling(n, w.K)}
		if everyTiling {
			tilings = p.tilings(n)
		}
		for _, t := range tilings {
			passes = append(passes, ops.Pass{Launches: []launch.Launch{p.wgmma(t, a, w, output, n, code)}, Description: t.String()})
		}
		return passes
	}
	params := kernels.GatedGemmParams{Gemm: p.packedParams(a, w, output, n), Activation: code}
	for _, warps := range gatedWarps {
		l := p.mma(kernels.FFNGated, p.GPU.Octets(p.M), warps, n, params)
		passes = append(passes, ops.Pass{Launches: []launch.Launch{l}, Description: fmt.Sprintf("%d warps a block", l.Block.X/kernels.WarpLanes)})
	}
	return passes
}
