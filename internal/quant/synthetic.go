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
	parallel.For(s.Tensors()[1].Elements(), syntheticGrain, func(start, end int64) {
		for i := start; i < end; i++ {
			set(i)
		}
	})
}
