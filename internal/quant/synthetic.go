package quant

import (
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// SyntheticDeviation is about the standard deviation of synthetic weights, in any format.
const SyntheticDeviation = 0.06

// Random is a counter-based random stream.
type Random interface {
	Bits(index int64) uint64
	Uniform(index int64) float32
	FillBits(data []byte)
}

// Synthesise fills the Tensors, each from the stream of its name. Scales vary about threefold.
func (s Shape) Synthesise(host tensor.Host, streamOf func(tensorName string) Random) {
	codes := s.Tensors()[0].Name
	streamOf(codes).FillBits(host[codes])
	s.codec().synthesise(s, host, streamOf)
}

// syntheticGrain is the fewest elements worth a core of their own.
const syntheticGrain = 64 << 10

func (s Shape) eachScale(set func(i int64)) {
	tensors := s.Tensors()
	parallel.For(tensors[min(1, len(tensors)-1)].Elements(), syntheticGrain, func(start, end int64) {
		for i := start; i < end; i++ {
			set(i)
		}
	})
}

// MixInOddScales makes a quarter of the synthetic scales negative, an eighth zero and an eighth subnormal, as far as the format
// has such scales.
func (s Shape) MixInOddScales(host tensor.Host) {
	s.eachScale(func(i int64) {
		// A row of scales may be a multiple of 8 long, so a prime period moves the pattern along it.
		switch i % 11 % 8 {
		case 1, 5:
			s.codec().setOddScale(s, host, i, negativeScale)
		case 3:
			s.codec().setOddScale(s, host, i, zeroScale)
		case 6:
			s.codec().setOddScale(s, host, i, subnormalScale)
		}
	})
}

// MakeScalesSubnormal makes every synthetic scale so small that flushing it to zero loses the whole product.
func (s Shape) MakeScalesSubnormal(host tensor.Host) { s.codec().makeScalesSubnormal(s, host) }

type oddScale int

const (
	negativeScale oddScale = iota
	zeroScale
	subnormalScale
)

// setOddFloat is setOddScale for scales of a float type.
func setOddFloat(dtype tensor.DType, scales []byte, i int64, odd oddScale) {
	if odd == negativeScale {
		dtype.SetValue(scales, i, -dtype.Value(scales, i))
		return
	}
	dtype.Store(scales, i, map[oddScale]uint32{zeroScale: 0, subnormalScale: 3}[odd])
}

// subnormalInF16 is a scale below f16's normal range. bf16 and f32 have no subnormal that an output could show.
func subnormalInF16(i int64) float32 { return float32(16+i*37%96) * 0x1p-21 }
