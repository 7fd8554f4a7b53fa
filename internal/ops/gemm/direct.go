package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	maxDirectWarps = 16
	// A grid of several waves uses small CTAs, to shorten its tail.
	queuedWarps = 4

	// The most tiles per SM at which gemv_direct still wins with two n8 tiles, with and without paired runs.
	pairedDirectTiles, unpairedDirectTiles = 10, 4
	// Up to this many tiles per SM, N counts as narrow.
	narrowTiles = 3
)

func (p planner) directN8Tiles() int64 { return tensor.CeilDiv(p.rows, kernels.N8Rows) }

// suitsDirect reports whether kernels/gemv/direct.cuh is a candidate. Each of its warps loads its own activations, which from two
// n8 tiles outweigh its weights. That pays only while an SM has few tiles.
func (p planner) suitsDirect() bool {
	switch n8Tiles := p.directN8Tiles(); {
	case n8Tiles == 1:
		return true
	case n8Tiles == 2 && p.PairsRuns():
		return p.tilesPerSM() <= pairedDirectTiles
	case n8Tiles == 2:
		return p.tilesPerSM() <= unpairedDirectTiles
	case n8Tiles == 3:
		// Its prologue is shorter than wgmma's, which matters in a small layer.
		return p.gpu.HasWgmma() && p.tilesPerSM() <= narrowTiles
	}
	return false
}

// directTiles is the tiles in a CTA. Two reuse the activations, but one balances a narrow N better.
func (p planner) directTiles() int64 {
	narrow, odd := p.tilesPerSM() <= narrowTiles, p.tilesPerSM()%2 == 1
	if p.Format.Bits() == 8 || narrow && (odd || p.directN8Tiles() > 1) {
		return 1
	}
	return 2
}

func (p planner) direct() mainLaunches {
	l := p.directWith(p.directWarps())
	return mainLaunches{launches: []launch.Launch{l}, split: unsplit, description: describeDirect(l, p.directTiles())}
}

func describeDirect(l launch.Launch, tiles int64) string {
	return fmt.Sprintf("%d blocks of %d warps on %d columns", l.Grid.Count(), l.Block.X/kernels.WarpLanes, tiles*kernels.TileColumns)
}

// directWarps is the most warps in a CTA at which the grid still fits one wave.
func (p planner) directWarps() int64 {
	for warps := min(maxDirectWarps, p.KTiles); warps > 0; warps-- {
		if p.gpu.FitsOneWave(p.directWith(warps)) {
			return warps
		}
	}
	return min(queuedWarps, p.KTiles)
}

func (p planner) directWith(warps int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.GemvDirect(p.Decoder, p.directTiles(), p.directN8Tiles()), Config: p.directConfig(p.directTiles(), warps), Params: p.params(),
	}
}

func (p planner) directConfig(tiles, warps int64) launch.Config {
	return launch.Config{
		Grid: launch.Dim{X: tensor.CeilDiv(p.Tiles, tiles)}, Block: launch.Warps(warps),
		SharedBytes: warps * launch.SharedAccumulatorBytes(tiles, p.directN8Tiles()),
	}
}
