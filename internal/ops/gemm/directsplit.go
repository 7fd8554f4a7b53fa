package gemm

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// directSplits lists unsplit, and then the splits that need at most one CTA per SM.
func (p planner) directSplits() []split {
	return slices.DeleteFunc(p.splits(p.Tiles), func(s split) bool {
		return s != unsplit && p.Tiles*s.ways() > p.gpu.UsableSMs(s.clusterBlocks)
	})
}

func (p planner) cheapestDirectSplit() split { return ops.Cheapest(p.directSplits(), p.directCost) }

// directCost estimates the time in ns.
func (p planner) directCost(s split) float64 {
	tiles, warps := p.directTiles(), p.directWarps()
	if s != unsplit {
		tiles, warps = 1, p.splitWarps(s)
	}
	warpsPerSM := warps * tensor.CeilDiv(tensor.CeilDiv(p.Tiles, tiles)*s.ways(), p.gpu.SMs)
	c := p.costs.Direct
	iterationNS := (c.IterationNS + float64(p.directN8Tiles())*c.N8TileNS) * (1 + c.SecondTile*float64(tiles-1)) * max(float64(warpsPerSM)/maxDirectWarps, 1)
	// A last K iteration that only some warps run is shorter.
	iterations := float64(p.KTiles) / float64(warps*s.ways())
	return c.FixedNS + (iterations+math.Ceil(iterations))/2*iterationNS + p.clusterCost(s, p.rows*kernels.TileColumns) + p.partialsCost(s)
}

// splitWarps is the warps in a CTA. They must fit an SM and have a K tile each, and should divide the K tiles evenly.
func (p planner) splitWarps(s split) int64 {
	limit := min(maxDirectWarps, p.KTiles/s.ways())
	for limit > 1 && p.gpu.Wave(p.splitWith(s, limit)) == 0 {
		limit--
	}
	return launch.EvenShare(tensor.CeilDiv(p.KTiles, s.ways()), limit)
}

func (p planner) splitWith(s split, warps int64) launch.Launch {
	config := p.directConfig(1, warps)
	s.apply(&config)
	buffer := s.addReductionBuffer(&config, p.rows, 1)
	return launch.Launch{Kernel: kernels.GemvSplit(p.Decoder, p.directN8Tiles()), Config: config, Params: p.splitParams(s, buffer)}
}

func (p planner) splitDirect(s split) mainLaunches {
	l := p.splitWith(s, p.splitWarps(s))
	return mainLaunches{launches: []launch.Launch{l}, split: s, description: describeDirect(l, 1)}
}
