// Package ffn plans the kernels of kernels/ffn: a gated FFN on block-scaled FP8 weights and activations.
package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	block = quant.FP8Block
	// gemmWarps is fixed, because the order of accumulation must not depend on N.
	gemmWarps = kernels.MaxGemmWarps
	// A CTA of the GEMM takes at least so many rows of weights.
	leastBlockRows = 8

	elementwiseThreads = 256
)

// Matrix is rows of K E4M3 values, with their scales.
type Matrix struct {
	Values, Scales kernels.Pointer
	K              int64
	// ScalePitch is the floats in a row of scales.
	ScalePitch int64
}

// FromRow is a view of weights that skips whole blocks of their first rows.
func (w Matrix) FromRow(row int64) Matrix {
	w.Values, w.Scales = w.Values.Plus(row*w.K), w.Scales.Plus(row/block*w.ScalePitch*tensor.F32.Size())
	return w
}

// Planner makes the launches for M rows.
type Planner struct {
	M, Inter   int64
	Activation string
	GPU        launch.GPU
	// PDL uses programmatic dependent launch, in the kernels that can.
	PDL bool
}

// Quantise puts the scale of a row's block at row*rowStride + block*blockStride.
func (p Planner) Quantise(x kernels.Pointer, to Matrix, rowStride, blockStride int64) launch.Launch {
	config := launch.Covering(to.K, elementwiseThreads, block/kernels.WarpLanes)
	config.Grid.Y, config.Overlap = p.M, p.PDL
	return launch.Launch{Kernel: kernels.FFNQuantise, Config: config, Params: kernels.FFNQuantiseParams{
		X: x, Values: to.Values, Scales: to.Scales, BlocksPerRow: to.K / block, RowStride: rowStride, BlockStride: blockStride,
	}}
}

// Activate reads gate and up rows that are stride elements apart.
func (p Planner) Activate(gate, up, output kernels.Pointer, stride int64) launch.Launch {
	config := launch.Covering(p.Inter, elementwiseThreads, kernels.ActivateThreadColumns)
	config.Grid.Y = p.M
	return launch.Launch{Kernel: kernels.FFNActivate, Config: config, Params: kernels.FFNActivateParams{
		Gate: gate, Up: up, Output: output, Columns: p.Inter, Stride: stride, Activation: activation.Codes[p.Activation],
	}}
}

// GEMM multiplies by n rows of unpacked weights. It shrinks its tiles until they fill the last wave.
func (p Planner) GEMM(a, w Matrix, output kernels.Pointer, n int64) launch.Launch {
	l := p.mma(kernels.FFNGemm, launch.Octets(p.M), gemmWarps, n, p.gemmParams(a, w, output, n))
	l.Grid.Y = min(tensor.RoundUp(l.Grid.Y, p.GPU.Wave(l)), n/leastBlockRows)
	return l
}

func (p Planner) gemmParams(a, w Matrix, output kernels.Pointer, n int64) kernels.GemmParams {
	return kernels.GemmParams{
		A: a.Values, W: w.Values, AScales: a.Scales, WScales: w.Scales, Output: output, M: int32(p.M), Half: int32(n / 2), K: int32(w.K),
	}
}

// mma launches one of the mma.sync GEMM's templates on weights of n rows.
func (p Planner) mma(template func(tiles, octets int64) kernels.Kernel, octets, warps, n int64, params any) launch.Launch {
	tiles := min(tensor.CeilDiv(octets, 2), 2)
	warps = min(warps, p.GPU.SharedBytesPerBlock/launch.WarpTotalsBytes(tiles, octets))
	return launch.Launch{Kernel: template(tiles, octets), Params: params, Config: launch.Config{
		Grid:        launch.Dim{X: tensor.CeilDiv(p.M, octets*kernels.OctetRows), Y: n / (tiles * kernels.TileColumns)},
		Block:       launch.Warps(warps),
		SharedBytes: warps * launch.WarpTotalsBytes(tiles, octets),
		Overlap:     p.PDL,
	}}
}
