package quantize

import (
	"math"

	"github.com/x448/float16"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/minifloat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

const (
	// pieceElements is a whole number of blocks that stays in a core's first cache.
	pieceElements = 2048
	signBit       = 1 << 31
)

// mapPieces widens data to f32 a piece at a time, on all cores. Pieces are the same on any number
// of cores, so sums over the results are too.
func mapPieces[R any](dtype tensor.DType, data []byte, visit func(first int64, values []float32) R) []R {
	results := make([]R, tensor.CeilDiv(int64(len(data))/dtype.Size(), pieceElements))
	forPieces(dtype, data, func(first int64, values []float32) { results[first/pieceElements] = visit(first, values) })
	return results
}

// forPieces lends visit each piece's values, which it may change.
func forPieces(dtype tensor.DType, data []byte, visit func(first int64, values []float32)) {
	size := dtype.Size()
	parallel.For(int64(len(data))/size, device.CPUGrain/size, func(start, end int64) {
		piece := make([]float32, pieceElements)
		for first := start; first < end; first += pieceElements {
			values := piece[:min(pieceElements, end-first)]
			widen(dtype, values, data[first*size:])
			visit(first, values)
		}
	})
}

func widen(dtype tensor.DType, values []float32, data []byte) {
	switch dtype {
	case tensor.BF16:
		for i, bits := range tensor.View[uint16](data)[:len(values)] {
			values[i] = minifloat.DecodeBF16(bits)
		}
	case tensor.F16:
		for i, bits := range tensor.View[uint16](data)[:len(values)] {
			values[i] = float16.Frombits(bits).Float32()
		}
	default:
		copy(values, tensor.View[float32](data))
	}
}

// largest is the largest magnitude, and is not finite if any value is not.
// Floats without a sign are ordered as their bits are.
func largest(values []float32) float32 {
	var most uint32
	for _, bits := range tensor.View[uint32](values) {
		most = max(most, bits&^signBit)
	}
	return math.Float32frombits(most)
}

func largestIn(dtype tensor.DType, data []byte) float32 {
	return largest(mapPieces(dtype, data, func(_ int64, values []float32) float32 { return largest(values) }))
}

func isFinite(x float32) bool { return x-x == 0 }
