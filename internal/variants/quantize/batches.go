package quantize

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

const (
	// batchElements is a whole number of blocks that fits a core's L1 cache.
	batchElements = 2048
	signBit       = 1 << 31
)

// mapBatches widens data to f32 a batch at a time, on all cores. The batches do not depend on the number of cores, so sums over
// the results are deterministic.
func mapBatches[R any](dtype tensor.DType, data []byte, visit func(first int64, values []float32) R) []R {
	results := make([]R, tensor.CeilDiv(int64(len(data))/dtype.Size(), batchElements))
	forBatches(dtype, data, func(first int64, values []float32) { results[first/batchElements] = visit(first, values) })
	return results
}

// forBatches calls visit with each batch's values, in a scratch buffer that it may change.
func forBatches(dtype tensor.DType, data []byte, visit func(first int64, values []float32)) {
	size := dtype.Size()
	parallel.For(int64(len(data))/size, device.CPUGrain/size, func(start, end int64) {
		batch := make([]float32, batchElements)
		for first := start; first < end; first += batchElements {
			values := batch[:min(batchElements, end-first)]
			dtype.Widen(values, data[first*size:])
			visit(first, values)
		}
	})
}

func largestIn(dtype tensor.DType, data []byte) float32 {
	return quant.Largest(mapBatches(dtype, data, func(_ int64, values []float32) float32 { return quant.Largest(values) }))
}

func isFinite(x float32) bool { return x-x == 0 }
