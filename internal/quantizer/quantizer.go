// Package quantizer rounds weights to each format in plain Go, one block or group at a time. It is the quantize
// workload's reference, the quantiser of a checkpoint's 16-bit layers, and what accuracy measures.
package quantizer

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/weights"
)

// Largest is the largest magnitude, and is not finite if any value is not.
// Floats without a sign are ordered as their bits are.
func Largest(values []float32) float32 {
	const signBit = 1 << 31
	var most uint32
	for _, bits := range tensor.View[uint32](values) {
		most = max(most, bits&^signBit)
	}
	return math.Float32frombits(most)
}

// Grid is the levels of a group of integers: code q stands for (q - Zero) * Scale, and runs from 0 to Top.
type Grid struct{ Scale, Zero, Top float32 }

// NewGrid spans the values and zero, with a scale that the 16-bit dtype holds.
func NewGrid(values []float32, bits int64, dtype tensor.DType) Grid {
	// As signed integers, positive floats keep their order. As unsigned ones, negative floats come last, by magnitude.
	var highest int32
	lowest := uint32(1 << 31)
	for _, word := range tensor.View[uint32](values) {
		highest, lowest = max(highest, int32(word)), max(lowest, word)
	}
	high, low, top := math.Float32frombits(uint32(highest)), math.Float32frombits(lowest), float32(int(1)<<bits-1)
	scale := max(dtype.Round(float32((float64(high)-float64(low))/float64(top))), float32(dtype.Smallest()))
	return Grid{Scale: scale, Zero: min(roundToEven(-low/scale), top), Top: top}
}

// roundToEven holds for magnitudes under 2^22.
func roundToEven(x float32) float32 {
	const lift = 3 << 22
	return float32(x+lift) - lift
}

// Encode writes the nearest code of each value, ties to even.
func (g Grid) Encode(codes []uint8, values []float32) {
	zero, top := int32(g.Zero), int32(g.Top)
	codes = codes[:len(values)]
	for i, x := range values {
		codes[i] = uint8(min(max(int32(roundToEven(x/g.Scale))+zero, 0), top))
	}
}

// FP8Scales gives the scale of each block in a band: up to a block's height of rows, each of k values.
func FP8Scales(scales, band []float32, k int64) {
	clear(scales)
	for first := int64(0); first < int64(len(band)); first += k {
		row := band[first : first+k]
		for i := range scales {
			start := int64(i) * weights.FP8Block
			scales[i] = max(scales[i], Largest(row[start:min(start+weights.FP8Block, k)]))
		}
	}
	for i, largest := range scales {
		scales[i] = max(largest/minifloat.MaxE4M3, 1e-12)
	}
}

// EncodeFP8 writes the code of each of a block's values.
func EncodeFP8(codes []uint8, values []float32, scale float32) {
	table := e4m3Codes()
	codes = codes[:len(values)]
	for i, x := range values {
		codes[i] = table.encode(x / scale)
	}
}
