package quantize

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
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
			dtype.Widen(values, data[first*size:])
			visit(first, values)
		}
	})
}

func largestIn(dtype tensor.DType, data []byte) float32 {
	return quant.Largest(mapPieces(dtype, data, func(_ int64, values []float32) float32 { return quant.Largest(values) }))
}

func isFinite(x float32) bool { return x-x == 0 }
