// Package actquant plans kernels/actquant, which quantises a GEMM's activations.
package actquant

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

var rules = map[quant.ActQuant]kernels.Type{
	quant.ActFP8Block: kernels.ActFP8Block, quant.ActFP8BlockUE8M0: kernels.ActFP8BlockUE8M0,
	quant.ActFP8Token: kernels.ActFP8Token, quant.ActFP8Tensor: kernels.ActFP8Tensor,
	quant.ActInt8Token: kernels.ActInt8Token, quant.ActNVFP4: kernels.ActNVFP4, quant.ActMXFP4: kernels.ActMXFP4, quant.ActMXFP8: kernels.ActMXFP8,
}

// Rule is a format's type in kernels/actquant/rules.cuh.
func Rule(format quant.ActQuant) kernels.Type { return rules[format] }

// Problem is rows of 16-bit activations to quantise.
type Problem struct {
	Format  quant.ActQuant
	DType   tensor.DType
	Rows, K int64
	From    kernels.Pointer
	// Pitch is of From, in elements. 0 stands for K.
	Pitch int64
	// GlobalScale is read only by the formats that have one.
	GlobalScale kernels.Pointer
	// OverlapsPrevious says that the launch before does not write From, so that under PDL the two run side by side.
	OverlapsPrevious bool
}

// Of takes the operand of that name, and its static scale.
func Of(format quant.ActQuant, name string, dtype tensor.DType, rows, k int64) Problem {
	return Problem{Format: format, DType: dtype, Rows: rows, K: k, From: kernels.At(name), GlobalScale: kernels.At(quant.ActGlobalScale(name).Name)}
}

// Layout is where codes and scales go.
type Layout struct {
	Codes, Scales kernels.Pointer
	// Pitch is in codes. Those past K are zero.
	Pitch int64
	// A scale goes to row * RowStride + block * BlockStride.
	RowStride, BlockStride int64
	// Interleaved puts each 16 codes in the order of packed integer and FP4 weights.
	Interleaved bool
}

// Codes writes the format's row-major Codes and Scales.
func (p Problem) Codes(gpu launch.GPU, codes, scales kernels.Pointer) launch.Launch {
	return p.CodesIn(gpu, Layout{Codes: codes, Scales: scales, Pitch: p.K, RowStride: p.Format.Scales("", 1, p.K).Elements(), BlockStride: 1})
}

// CodesIn writes codes and scales in a GEMM's own layout.
func (p Problem) CodesIn(gpu launch.GPU, to Layout) launch.Launch {
	return p.launch(gpu, kernels.Null, to)
}

// Values writes code * scale, rounded to the dtype, for a GEMM that takes 16-bit activations. Rows are zero-padded to pitch.
func (p Problem) Values(gpu launch.GPU, to kernels.Pointer, pitch int64) launch.Launch {
	return p.launch(gpu, to, Layout{Codes: kernels.Null, Scales: kernels.Null, Pitch: pitch})
}

func (p Problem) launch(gpu launch.GPU, values kernels.Pointer, to Layout) launch.Launch {
	params := kernels.ActQuantParams{
		X: p.From, GlobalScale: kernels.Null, Values: values, Codes: to.Codes, Scales: to.Scales,
		K: int32(p.K), XPitch: int32(max(p.Pitch, p.K)), Pitch: int32(to.Pitch),
		RowStride: int32(to.RowStride), BlockStride: int32(to.BlockStride), Interleaved: to.Interleaved,
		FollowsProducer: !p.OverlapsPrevious,
	}
	if p.Format.HasGlobalScale() {
		params.GlobalScale = p.GlobalScale
	}
	config := p.config(gpu, tensor.CeilDiv(to.Pitch, kernels.ActThreadValues))
	return launch.Launch{Kernel: kernels.QuantiseRows(launch.TypeOf(p.DType), rules[p.Format]), Config: config, Params: params}
}

// config gives each thread one chunk, except that a row with one dynamic scale has one CTA, which loops.
func (p Problem) config(gpu launch.GPU, chunks int64) launch.Config {
	warps, maxWarps := tensor.CeilDiv(chunks, kernels.WarpLanes), int64(8)
	if p.Format.Block() == 0 && !p.Format.HasGlobalScale() {
		return launch.Config{Grid: launch.Dim{X: p.Rows}, Block: launch.Warps(launch.EvenShare(warps, launch.MaxBlockThreads/kernels.WarpLanes))}
	}
	if p.Rows < gpu.SMs {
		maxWarps = 4 // one for each scheduler, as latency is all that counts
	}
	each := launch.EvenShare(warps, maxWarps)
	return launch.Config{Grid: launch.Dim{X: p.Rows, Y: tensor.CeilDiv(warps, each)}, Block: launch.Warps(each)}
}
