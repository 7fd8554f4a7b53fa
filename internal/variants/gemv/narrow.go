package gemv

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The cost of the direct kernels where SMs are idle, in ns, fitted to an H100's times.
const (
	// In a turn, each of an SM's 16 warps takes one step. A second tile adds a share of that.
	turnNS, turnOctetNS, secondTile = 190, 360, 0.5
	// directNS is the rest, on the scale of coverCost.
	directNS = 1600
	// wgmmaMarginNS is by how much coverCost may err beside these, up to 16 rows.
	wgmmaMarginNS = 1000
)

// directSplits has unsplit, and then those that take only SMs that would be idle.
func (p planner) directSplits() []split {
	return slices.DeleteFunc(p.splits(p.Tiles), func(s split) bool {
		return s != unsplit && p.Tiles*s.ways() > p.gpu.UsableSMs(s.clusterBlocks)
	})
}

func (p planner) cheapestDirectSplit() split { return launch.Cheapest(p.directSplits(), p.directCost) }

// directCost estimates the time in ns.
func (p planner) directCost(s split) float64 {
	tiles, warps := p.directTiles(), p.directWarps()
	if s != unsplit {
		tiles, warps = 1, p.splitWarps(s)
	}
	warpsPerSM := warps * tensor.CeilDiv(tensor.CeilDiv(p.Tiles, tiles)*s.ways(), p.gpu.SMs)
	turn := float64(turnNS+p.directOctets()*turnOctetNS) * (1 + secondTile*float64(tiles-1)) * max(float64(warpsPerSM)/maxDirectWarps, 1)
	// A last turn that only some warps take is shorter.
	turns := float64(p.Steps) / float64(warps*s.ways())
	return directNS + (turns+math.Ceil(turns))/2*turn + s.clusterCost(p.rows*kernels.TileColumns) + p.partialsCost(s)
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
