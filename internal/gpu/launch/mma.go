package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Octets is how many octets of rows an MMA kernel takes at a time for a batch. Larger batches go in parts.
func Octets(rows int64) int64 {
	switch {
	case rows <= kernels.OctetRows:
		return 1
	case rows <= 2*kernels.OctetRows:
		return 2
	}
	return 4
}

// Octets is the same for a tuned kernel, which takes more where there is no wgmma.
func (g GPU) Octets(rows int64) int64 {
	if octets := Octets(rows); g.HasWgmma() || rows <= octets*kernels.OctetRows {
		return octets
	}
	return kernels.MostOctets
}

// WarpTotalsBytes is the shared memory of one warp in kernels/common/totals.cuh.
func WarpTotalsBytes(tiles, octets int64) int64 {
	const floatBytes = 4
	return floatBytes * octets * kernels.OctetRows * (tiles*kernels.TileColumns + kernels.TotalsPadding)
}

// EvenShare is the fewest items at a time that take them all in no more turns than the most would.
func EvenShare(items, most int64) int64 { return tensor.CeilDiv(items, tensor.CeilDiv(items, most)) }
