// Package synth generates synthetic input with a counter-based RNG, so that any element can be generated alone and
// every device gives the same bits. kernels/harness/synth.cuh is the CUDA counterpart.
package synth

import (
	"encoding/binary"
	"hash/fnv"
	"math"
	"math/bits"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
)

// Stream is an endless random sequence.
type Stream uint64

// New is the stream of one tensor under one seed.
func New(seed uint64, tensorName string) Stream {
	name := fnv.New64a()
	name.Write([]byte(tensorName))
	return Stream(Stream(name.Sum64()).Bits(int64(seed)))
}

// Bits is 64 random bits, by SplitMix64.
func (s Stream) Bits(index int64) uint64 {
	x := uint64(s) + uint64(index)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// FillBits fills host memory with random bits.
func (s Stream) FillBits(data []byte) {
	parallel.For(int64(len(data)), device.CPUGrain, func(start, end int64) {
		var word [8]byte
		for i := start; i < end; i += 8 {
			binary.LittleEndian.PutUint64(word[:], s.Bits(i/8))
			copy(data[i:end], word[:])
		}
	})
}

// Uniform is a uniform number in [0, 1).
func (s Stream) Uniform(index int64) float32 { return float32(s.Bits(index)>>40) / (1 << 24) }

// bellSteps approximates a normal distribution without log or cos, whose results differ between devices: a binomial of
// 32 coin flips, plus two uniform numbers to fill the gaps between its values.
func bellSteps(random uint64) int32 {
	coins := int32(bits.OnesCount32(uint32(random>>32))) - 16
	return coins*65536 + int32(random&0xffff+random>>16&0xffff) - 65535
}

// bellDeviation is the standard deviation of bellSteps: the coins' variance is 8, and each uniform's 1/12.
var bellDeviation = float32(65536 * math.Sqrt(8+2.0/12))

// Normal is a normal number with mean 0.
func (s Stream) Normal(index int64, deviation float32) float32 {
	return float32(float32(bellSteps(s.Bits(index))) * (deviation / bellDeviation))
}
