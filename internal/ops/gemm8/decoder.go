// Package gemm8 has what the dense and grouped planners share of kernels/gemm8: 8-bit activations on Hopper's FP8 and INT8 wgmma.
package gemm8

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/kernels"
)

// Decoder is one of kernels/gemm8/decoders.cuh.
type Decoder struct {
	Type kernels.Type
	// cost is its key in the cost model's Dequant.
	cost string
	// promotedScales counts the scales that multiply the accumulators after each K tile: none, the weights', or both operands'.
	promotedScales int64
	// interleaves says that it needs each 16 activations in the packed weights' order.
	interleaves bool
}

// Rounded takes the precision 8bit-weights, and the operand ColumnScales.
var Rounded = Decoder{kernels.Int4RoundedToFP8, "int4 rounded to fp8", 0, true}

// Swapped has block-scaled FP8 weights as the wgmma's B operand. It is only dense, and needs TMA stores.
var Swapped = Decoder{kernels.FP8BlocksSwapped, "fp8 as it is", 1, false}

const (
	// The FP8 wgmma's truncation grows with K, so a longer K is promoted to f32.
	maxUnpromotedK = 1 << 14
	// maxInt8K keeps a sum of 128 * 127 a term within s32.
	maxInt8K = 1 << 17
)

// Decoders lists those that can multiply a scheme. There are none for a scale inside a K tile, but for MXFP4 weights'.
func Decoders(s quant.Shape, mayRound bool) []Decoder {
	fp8Rows := s.ActQuant == quant.ActFP8Token || s.ActQuant == quant.ActFP8Tensor
	fp8, int8Rows := fp8Rows || s.ActQuant.IsFP8Block(), s.ActQuant == quant.ActInt8Token
	int4 := s.Format == quant.Int4 && s.OneScaleSpans(kernels.TileK)
	switch {
	case s.Format == quant.FP8 && fp8:
		return []Decoder{{kernels.FP8Blocks, "fp8 as it is", 2, false}, Swapped}
	case s.Format == quant.FP8Channel && fp8Rows && s.K <= maxUnpromotedK:
		return []Decoder{{kernels.FP8Channels, "fp8 as it is", 0, false}}
	case s.Format == quant.FP8Channel && fp8:
		return []Decoder{{kernels.FP8ChannelsPromoted, "fp8 as it is", 2, false}}
	case s.Format == quant.Int8 && int8Rows && s.Symmetric && s.Groups() == 1 && s.K <= maxInt8K:
		return []Decoder{{kernels.Int8Channels, "int8 as it is", 0, true}}
	case int4 && int8Rows:
		return []Decoder{{kernels.Int4AsInt8, "int4 to int8", 2, true}} // converting the sums costs as much as a second scale
	case int4 && fp8Rows:
		exact := Decoder{kernels.Int4AsFP8, "int4 to fp8", 1, true}
		if mayRound && s.K <= 2*maxUnpromotedK {
			return []Decoder{exact, Rounded}
		}
		return []Decoder{exact}
	case s.Format == quant.MXFP4 && fp8Rows && s.K <= maxUnpromotedK:
		return []Decoder{{kernels.MXFP4AsFP8(launch.TypeOf(s.DType)), "mxfp4 to fp8", 0, true}}
	}
	return nil
}

// StatePrecision tells the pass's check how the decoder accumulates a sum of k terms.
func (d Decoder) StatePrecision(pass *ops.Pass, s quant.Shape, k int64) {
	pass.RoundsWeightsTo8Bits = d == Rounded
	if s.ActQuant == quant.ActInt8Token {
		return
	}
	if d.promotedScales > 0 {
		k = kernels.TileK
	}
	pass.FP8Accumulation, pass.FP8AccumulationK = true, max(pass.FP8AccumulationK, k)
}

// Work fills in what a launch's Work has from the decoder.
func (d Decoder) Work(w ops.Work) ops.Work {
	w.Decoder, w.ScalesPerKTile, w.CTAsPerSM, w.Tiles = d.cost, d.promotedScales, 1, 1
	return w
}

// ColumnScales is the operand with the power of two by which Rounded multiplies each column.
const ColumnScales = "column scales"

// ColumnScalesOf derives that operand from the weights' own tensors.
func ColumnScalesOf(l pack.Layout) ops.Weight {
	columns := l.PaddedTiles * kernels.TileColumns
	return ops.Weight{Name: ColumnScales, Bytes: columns * scaleBytes, Repack: func() []launch.Launch {
		return []launch.Launch{{
			Kernel: kernels.ColumnScales(launch.TypeOf(l.DType)), Config: launch.Covering(columns, 128, 1),
			Params: kernels.ColumnScalesParams{From: l.Source(), ColumnScales: kernels.At(ColumnScales), Columns: int32(columns)},
		}}
	}}
}
