package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// N8Tiles is the n8 tiles that an mma.sync kernel takes at a time for a batch. Larger batches are tiled.
func N8Tiles(rows int64) int64 {
	switch {
	case rows <= kernels.N8Rows:
		return 1
	case rows <= 2*kernels.N8Rows:
		return 2
	}
	return 4
}

// N8Tiles is the n8 tiles in a tuned kernel's CTA, which goes up to kernels.MaxN8Tiles on a GPU without wgmma.
func (g GPU) N8Tiles(rows int64) int64 {
	if n8Tiles := N8Tiles(rows); g.HasWgmma() || rows <= n8Tiles*kernels.N8Rows {
		return n8Tiles
	}
	return kernels.MaxN8Tiles
}

// SharedAccumulatorBytes is the size of one buffer of kernels/common/accumulators.cuh.
func SharedAccumulatorBytes(tiles, n8Tiles int64) int64 {
	const floatBytes = 4
	return floatBytes * n8Tiles * kernels.N8Rows * (tiles*kernels.TileColumns + kernels.AccPadding)
}

// EvenShare is the smallest chunk size that splits the items into as few chunks as limit would.
func EvenShare(items, limit int64) int64 { return tensor.CeilDiv(items, tensor.CeilDiv(items, limit)) }
