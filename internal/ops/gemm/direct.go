package gemm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	maxDirectWarps = 16
	// A grid of several waves uses small CTAs, to shorten its tail.
	queuedWarps = 4
)

func (p planner) directN8Tiles() int64 { return tensor.CeilDiv(p.Rows, kernels.N8Rows) }

// suitsDirect reports whether kernels/gemv/direct.cuh has an instance for the rows. Only Hopper's build has three n8 tiles.
func (p planner) suitsDirect() bool {
	return p.directN8Tiles() <= 2 || p.directN8Tiles() == 3 && p.gpu.HasWgmma()
}

// directTiles lists the instances' tiles in a CTA. Two reuse the activations, but one balances a narrow N better.
func (p planner) directTiles() []int64 {
	switch {
	case !p.suitsDirect():
		return nil
	case p.Format.Bits() == 8 || p.directN8Tiles() == 3:
		return []int64{1}
	}
	return []int64{2, 1}
}

// direct has the most warps in a CTA at which the grid still fits one wave.
func (p planner) direct(tiles int64) ops.Candidate {
	with := func(warps int64) launch.Launch {
		return launch.Launch{Kernel: kernels.GemvDirect(p.Decoder, tiles, p.directN8Tiles()), Config: p.directConfig(tiles, warps)}
	}
	warps := min(maxDirectWarps, p.KTiles)
	for warps > 0 && !p.gpu.FitsOneWave(with(warps)) {
		warps--
	}
	l := with(cmp.Or(warps, min(queuedWarps, p.KTiles)))
	l.Params = p.params()
	kernel := ops.Direct
	if p.directN8Tiles() == 1 {
		kernel = ops.DirectPrefetching
	}
	return p.directCandidate(fmt.Sprintf("direct %d", tiles*kernels.TileColumns), kernel, l, tiles, unsplit)
}

// directSplits lists the splits that need at most one CTA per SM.
func (p planner) directSplits() []split {
	return slices.DeleteFunc(p.splits(p.Tiles), func(s split) bool {
		return !p.suitsDirect() || s == unsplit || p.Tiles*s.ways() > p.gpu.UsableSMs(s.clusterBlocks)
	})
}

// splitDirect is gemv_split. A CTA's warps must fit an SM and have a K tile each, and should divide the K tiles evenly.
func (p planner) splitDirect(s split) ops.Candidate {
	with := func(warps int64) launch.Launch {
		config := p.directConfig(1, warps)
		s.apply(&config)
		buffer := s.addReductionBuffer(&config, p.Rows, 1)
		return launch.Launch{Kernel: kernels.GemvSplit(p.Decoder, p.directN8Tiles()), Config: config, Params: p.splitParams(s, buffer)}
	}
	limit := min(maxDirectWarps, p.KTiles/s.ways())
	for limit > 1 && p.gpu.Wave(with(limit)) == 0 {
		limit--
	}
	return p.directCandidate("split"+s.name(), ops.Split, with(launch.EvenShare(tensor.CeilDiv(p.KTiles, s.ways()), limit)), 1, s)
}

func (p planner) directConfig(tiles, warps int64) launch.Config {
	return launch.Config{
		Grid: launch.Dim{X: tensor.CeilDiv(p.Tiles, tiles)}, Block: launch.Warps(warps),
		SharedBytes: warps * launch.SharedAccumulatorBytes(tiles, p.directN8Tiles()),
	}
}

func (p planner) directCandidate(name string, kernel ops.Kernel, l launch.Launch, tiles int64, s split) ops.Candidate {
	warps, ctaKTiles := l.Block.X/kernels.WarpLanes, float64(p.KTiles)/float64(s.ways())
	depth := 1.0
	if p.directN8Tiles() == 1 {
		depth = 2 // the mainloop prefetches
	}
	gemm := func() mainLaunches {
		description := fmt.Sprintf("%d blocks of %d warps on %d columns", l.Grid.Count(), warps, tiles*kernels.TileColumns)
		return mainLaunches{launches: []launch.Launch{l}, split: s, description: description}
	}
	return p.candidate(name, s, tiles == 2, gemm, p.work(ops.Work{
		Kernel: kernel, FoldsScales: p.FoldsScalesOnMMA(p.gpu), CTAs: float64(l.Grid.Count()), CTAsPerSM: p.gpu.Wave(l) / p.gpu.SMs,
		Warps: warps, KTiles: ctaKTiles / float64(warps), Tiles: float64(tiles), N8Tiles: float64(p.directN8Tiles()), Depth: depth,
		LoadBytes: ctaKTiles * float64(tiles*p.TileBytes()+p.Rows*kTileBytes), DRAMBytes: float64(p.Bytes()),
		Outputs: float64(p.Rows * tiles * kernels.TileColumns),
	}, s))
}
