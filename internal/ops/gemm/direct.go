package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	maxDirectWarps = 16
	// Blocks that cannot all run at once are kept short, so that the last ones end close together.
	queuedWarps = 4

	// The most tiles on an SM at which two octets are still faster direct, with and without paired runs.
	pairedDirectTiles, unpairedDirectTiles = 10, 4
	// Up to so many tiles on an SM, N is narrow.
	narrowTiles = 3
)

func (p planner) directOctets() int64 { return tensor.CeilDiv(p.rows, kernels.OctetRows) }

// suitsDirect reports whether kernels/gemv/direct.cuh is worth an estimate. Each of its warps fetches its own
// activations, which from two octets outweigh its weights. That pays only while an SM has few tiles.
func (p planner) suitsDirect() bool {
	switch octets := p.directOctets(); {
	case octets == 1:
		return true
	case octets == 2 && p.PairsRuns():
		return p.tilesPerSM() <= pairedDirectTiles
	case octets == 2:
		return p.tilesPerSM() <= unpairedDirectTiles
	case octets == 3:
		// It starts sooner than wgmma, which shows in a small layer.
		return p.gpu.HasWgmma() && p.tilesPerSM() <= narrowTiles
	}
	return false
}

// directTiles is a block's tiles. Two share their activations, but one spreads a narrow N more evenly.
func (p planner) directTiles() int64 {
	narrow, odd := p.tilesPerSM() <= narrowTiles, p.tilesPerSM()%2 == 1
	if p.Format.Bits() == 8 || narrow && (odd || p.directOctets() > 1) {
		return 1
	}
	return 2
}

func (p planner) direct() product {
	l := p.directWith(p.directWarps())
	return product{launches: []launch.Launch{l}, split: unsplit, description: describeDirect(l, p.directTiles())}
}

func describeDirect(l launch.Launch, tiles int64) string {
	return fmt.Sprintf("%d blocks of %d warps on %d columns", l.Grid.Count(), l.Block.X/kernels.WarpLanes, tiles*kernels.TileColumns)
}

// directWarps is the most with which all the blocks still run at once.
func (p planner) directWarps() int64 {
	for warps := min(maxDirectWarps, p.Steps); warps > 0; warps-- {
		if p.gpu.RunsAtOnce(p.directWith(warps)) {
			return warps
		}
	}
	return min(queuedWarps, p.Steps)
}

func (p planner) directWith(warps int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.GemvDirect(p.Decoder, p.directTiles(), p.directOctets()), Config: p.directConfig(p.directTiles(), warps), Params: p.params(),
	}
}

func (p planner) directConfig(tiles, warps int64) launch.Config {
	return launch.Config{
		Grid: launch.Dim{X: tensor.CeilDiv(p.Tiles, tiles)}, Block: launch.Warps(warps),
		SharedBytes: warps * launch.WarpTotalsBytes(tiles, p.directOctets()),
	}
}
