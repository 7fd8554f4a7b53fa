package quant

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/kernels"
)

// FP8Scale is the F32 scale of values with that largest magnitude.
func FP8Scale(largest float32) float32 { return max(largest/minifloat.MaxE4M3, 1e-12) }

// MXFP8Scale is the E8M0 scale of a block with that largest magnitude. E4M3's largest power of two is 2^8.
func MXFP8Scale(largest float32) uint8 { return uint8(max(math.Float32bits(largest)>>23&0xff, 8) - 8) }

// fp8Scales is what differs among the formats of E4M3 codes.
type fp8Scales interface {
	dtype() tensor.DType
	// height is how many columns share a scale.
	height() int64
	value(scales []byte, i int64) float32
	// fit sets a scale for values with that largest magnitude, and draw sets a synthetic one.
	fit(scales []byte, i int64, largest float32)
	draw(scales []byte, i int64, random Random)
	setOddScale(s Shape, host tensor.Host, i int64, odd oddScale)
	makeScalesSubnormal(Shape, tensor.Host)
	kernel(Shape) Kernel
}

type f32Scales struct{}

func (f32Scales) dtype() tensor.DType                  { return tensor.F32 }
func (f32Scales) value(scales []byte, i int64) float32 { return tensor.F32.Value(scales, i) }

func (f32Scales) fit(scales []byte, i int64, largest float32) {
	tensor.F32.SetValue(scales, i, FP8Scale(largest))
}

func (f32Scales) draw(scales []byte, i int64, random Random) {
	tensor.F32.SetValue(scales, i, SyntheticDeviation/fp8Deviation*(0.5+random.Uniform(i)))
}

func (f32Scales) setOddScale(_ Shape, host tensor.Host, i int64, odd oddScale) {
	setOddFloat(tensor.F32, host["scales"], i, odd)
}

func (f32Scales) makeScalesSubnormal(s Shape, host tensor.Host) {
	s.eachScale(func(i int64) { tensor.F32.SetValue(host["scales"], i, subnormalInF16(i)) })
}

// blockScales has one for each FP8Block by FP8Block, as DeepSeek V3 stores them.
type blockScales struct{ f32Scales }

func (blockScales) height() int64 { return FP8Block }

func (blockScales) kernel(s Shape) Kernel {
	return Kernel{Source: kernels.FP8Source, Decoder: kernels.FP8(s.element()), ReferenceKind: kernels.FP8Weights, TileScalesBytes: kernels.FP8ScaleBytes}
}

type channelScales struct{ f32Scales }

func (channelScales) height() int64 { return 1 }

func (channelScales) kernel(s Shape) Kernel {
	return Kernel{
		Source: kernels.FP8ChannelSource, Decoder: kernels.FP8Channel(s.element()), ReferenceKind: kernels.FP8ChannelWeights,
		TileScalesBytes: kernels.TileColumns * tensor.F32.Size(), ScaleShift: tensor.CeilLog2(tensor.CeilDiv(s.K, kernels.TileK)),
	}
}

// mxfp8Scales are E8M0 bytes, with the odd values of MXFP4's.
type mxfp8Scales struct{ mxfp4Scales }

func (mxfp8Scales) dtype() tensor.DType                         { return tensor.U8 }
func (mxfp8Scales) height() int64                               { return 1 }
func (mxfp8Scales) value(scales []byte, i int64) float32        { return minifloat.DecodeE8M0(scales[i]) }
func (mxfp8Scales) fit(scales []byte, i int64, largest float32) { scales[i] = MXFP8Scale(largest) }

func (mxfp8Scales) draw(scales []byte, i int64, random Random) {
	scales[i] = byte(127 - 12 + random.Bits(i)%3)
}

func (mxfp8Scales) kernel(s Shape) Kernel {
	return Kernel{
		Source: kernels.MXFP8Source, Decoder: kernels.MXFP8(s.element()), ReferenceKind: kernels.MXFP8Weights,
		TileScalesBytes: kernels.MXFP4ScaleBytes, ScalesPerKTile: kernels.TileK / s.Group,
	}
}
