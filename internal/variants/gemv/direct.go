package gemv

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const (
	maxDirectWarps = 16
	// Blocks that cannot all run at once are kept short, so that the last ones end close together.
	queuedWarps = 4
)

// suitsDirect reports whether kernels/gemv/direct.cuh is the faster kernel. Each of its warps fetches its
// own activations, which at two octets outweigh its weights. That pays only while an SM has few tiles,
// and fewer still where small groups of scales keep those loads from pairing up.
func (s shape) suitsDirect(tilesPerSM int64) bool {
	most := int64(10)
	if s.group <= 32 {
		most = 4
	}
	octets := variants.Octets(s.batch)
	return octets == 1 || octets == 2 && tilesPerSM <= most
}

// directTiles is a block's tiles. Two share their activations, but one spreads a narrow N more evenly.
func (s shape) directTiles(tilesPerSM int64) int64 {
	if s.bits == 8 || tilesPerSM <= 3 && (tilesPerSM%2 == 1 || s.batch > 8) {
		return 1
	}
	return 2
}

// direct takes the most warps with which all the blocks still run at once.
func (p *problem) direct(gpu *device.GPU, tiles int64) (tunedLaunch, error) {
	octets, layout := variants.Octets(p.batch), p.directPacking(tiles)
	withWarps := func(warps int64) tunedLaunch {
		return tunedLaunch{
			Launch: device.Launch{
				Kernel:      p.kernel("direct", layout.format, octets, tiles),
				Grid:        cuda.Dim{X: layout.tiles / tiles},
				Threads:     32 * warps,
				SharedBytes: int(warps * variants.WarpTotalsBytes(tiles, octets)),
			},
			layout: layout,
			config: fmt.Sprintf("%d blocks of %d warps on %d columns", layout.tiles/tiles, warps, tiles*tileColumns),
		}
	}
	for warps := min(maxDirectWarps, layout.steps); warps > 0; warps-- {
		launch := withWarps(warps)
		if wave, err := gpu.Wave(launch.Launch); err != nil || launch.Grid.X <= wave {
			return launch, err
		}
	}
	return withWarps(min(queuedWarps, layout.steps)), nil
}
