package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// gemmWarps is fixed, because the order of a sum must not depend on N.
	gemmWarps = kernels.MaxGemmWarps
	// A block of the GEMM takes at least so many rows of weights.
	leastBlockRows = 8

	elementwiseThreads = 256
)

// gpuEngine plans launches of kernels/ffn.
type gpuEngine struct {
	plainLayout
	gpu launch.GPU
	// overlap starts each kernel under the one before it.
	overlap bool
}

func (e gpuEngine) quantise(x kernels.Pointer, to matrix) step {
	return e.quantiseStrided(x, to, to.scalePitch, 1)
}

// quantiseStrided puts the scale of a row's block at row*rowStride + block*blockStride.
func (e gpuEngine) quantiseStrided(x kernels.Pointer, to matrix, rowStride, blockStride int64) step {
	config := launch.Covering(to.k, elementwiseThreads, block/kernels.WarpLanes)
	config.Grid.Y, config.Overlap = e.m, e.overlap
	return step{launch: launch.Launch{Kernel: kernels.FFNQuantise, Config: config, Params: kernels.FFNQuantiseParams{
		X: x, Values: to.values, Scales: to.scales, BlocksPerRow: to.k / block, RowStride: rowStride, BlockStride: blockStride,
	}}}
}

func (e gpuEngine) activate(gate, up, output kernels.Pointer, stride int64) step {
	config := launch.Covering(e.inter, elementwiseThreads, kernels.ActivateThreadColumns)
	config.Grid.Y = e.m
	return step{launch: launch.Launch{Kernel: kernels.FFNActivate, Config: config, Params: kernels.FFNActivateParams{
		Gate: gate, Up: up, Output: output, Columns: e.inter, Stride: stride, Activation: activation.Codes[e.activation],
	}}}
}

// gemm makes its tiles shorter until they fill the last wave, so that no few blocks run on alone.
func (e gpuEngine) gemm(a, w matrix, output kernels.Pointer, n int64) step {
	l := e.product(kernels.FFNGemm, launch.Octets(e.m), gemmWarps, n, e.gemmParams(a, w, output, n))
	l.Grid.Y = min(tensor.RoundUp(l.Grid.Y, e.gpu.Wave(l)), n/leastBlockRows)
	return step{launch: l}
}

func (e gpuEngine) gemmParams(a, w matrix, output kernels.Pointer, n int64) kernels.GemmParams {
	return kernels.GemmParams{
		A: a.values, W: w.values, AScales: a.scales, WScales: w.scales, Output: output, M: int32(e.m), Half: int32(n / 2), K: int32(w.k),
	}
}

// product launches one of the GEMM's templates on weights of n rows.
func (e gpuEngine) product(template func(tiles, octets int64) kernels.Kernel, octets, warps, n int64, params any) launch.Launch {
	tiles := min(tensor.CeilDiv(octets, 2), 2)
	warps = min(warps, e.gpu.SharedBytesPerBlock/launch.WarpTotalsBytes(tiles, octets))
	return launch.Launch{Kernel: template(tiles, octets), Params: params, Config: launch.Config{
		Grid:        launch.Dim{X: tensor.CeilDiv(e.m, octets*kernels.OctetRows), Y: n / (tiles * kernels.TileColumns)},
		Block:       launch.Warps(warps),
		SharedBytes: warps * launch.WarpTotalsBytes(tiles, octets),
		Overlap:     e.overlap,
	}}
}
