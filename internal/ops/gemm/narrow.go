package gemm

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// directSplits has unsplit, and then those that take only SMs that would be idle.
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
	turn := (c.IterationNS + float64(p.directOctets())*c.N8TileNS) * (1 + c.SecondTile*float64(tiles-1)) * max(float64(warpsPerSM)/maxDirectWarps, 1)
	// A last turn that only some warps take is shorter.
	turns := float64(p.Steps) / float64(warps*s.ways())
	return c.FixedNS + (turns+math.Ceil(turns))/2*turn + p.clusterCost(s, p.rows*kernels.TileColumns) + p.partialsCost(s)
}

// splitWarps fit an SM, have a step each, and take their turns evenly.
func (p planner) splitWarps(s split) int64 {
	most := min(maxDirectWarps, p.Steps/s.ways())
	for most > 1 && p.gpu.Wave(p.splitWith(s, most)) == 0 {
		most--
	}
	return launch.EvenShare(tensor.CeilDiv(p.Steps, s.ways()), most)
}

func (p planner) splitWith(s split, warps int64) launch.Launch {
	config := p.directConfig(1, warps)
	s.apply(&config)
	inbox := s.addInbox(&config, p.rows, 1)
	return launch.Launch{Kernel: kernels.GemvSplit(p.Decoder, p.directOctets()), Config: config, Params: p.splitParams(s, inbox)}
}

func (p planner) splitDirect(s split) product {
	l := p.splitWith(s, p.splitWarps(s))
	return product{launches: []launch.Launch{l}, split: s, description: describeDirect(l, 1)}
}
