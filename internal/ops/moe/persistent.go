package moe

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// persistentN8Tiles lists the group sizes of kernels/persistent/grouped.cuh. A format has either 16, or 12 and 18.
var persistentN8Tiles = []int64{2, 4, 6, 10, 12, 16, 18}

// maxPersistentInputBytes is what its gather can address, in 32-bit offsets of vectors.
const maxPersistentInputBytes = kernels.VectorBytes << 32

// persistentCandidates has each group size with two warpgroups or more. Few tokens get no group that rounds their weights.
func (p planner) persistentCandidates() (all []ops.Candidate) {
	if p.Assignments()*tensor.RoundUp(max(p.Hidden, p.Inter), runLength)*p.DType.Size() > maxPersistentInputBytes {
		return nil
	}
	for _, n8Tiles := range persistentN8Tiles {
		if n8Tiles > kernels.MaxExactN8Tiles && p.highLoad() <= kernels.MaxExactN8Tiles*kernels.N8Rows {
			break
		}
		most := func(w Projection) int64 {
			return p.gpu.MaxConsumers(kernels.MoePersistent(w.Kernel().Decoder, n8Tiles))
		}
		for warpgroups := int64(2); warpgroups <= min(most(p.Up), most(p.Down)); warpgroups++ {
			all = append(all, p.persistentCandidate(p.persistentGroups(n8Tiles, warpgroups)))
		}
	}
	return all
}

// persistentGroups is for moe_persistent and gemm8_grouped. Sorting by size parts an expert's last group from its others, which
// costs a second read of its weights. So it is for experts that mostly have one group, and a large one.
func (p planner) persistentGroups(n8Tiles, warpgroups int64) groups {
	g := p.sortedGroups(n8Tiles)
	g.sideTiles = warpgroups * kernels.WarpgroupWarps
	g.largestFirst = n8Tiles > kernels.MaxExactN8Tiles && p.Assignments() <= p.Experts*g.rows()
	return g
}

// persistentDepth bounds the weights in flight for small groups. Those are memory-bound, and with deeper pipelines some SMs fall
// behind, which a static tile schedule cannot make up for.
func (p planner) persistentDepth(g groups, layout pack.Layout) int64 {
	const maxSmallN8Tiles, minDepth = 6, 3
	if g.n8Tiles > maxSmallN8Tiles {
		return kernels.MaxPipelineDepth
	}
	return max(ops.CostsOf(p.gpu).InFlightBytes*3/2/(2*g.sideTiles*layout.TileBytes()), minDepth)
}

// persistentParams has what both kernels share. Where most experts get a token, the first GEMM prefetches about as much as DRAM
// delivers during the sort.
func (p planner) persistentParams(g groups, gemm groupedGEMM, layout kernels.Gemm8Layout) kernels.Gemm8GroupedParams {
	var earlyBytes uint32
	if !gemm.params.TableIsReady && p.Assignments() >= p.Experts {
		earlyBytes = 16 << 10
	}
	unused := kernels.QuantisedRows{Codes: kernels.Null, Scales: kernels.Null, Pitch: 0, ScalePitch: 0}
	return kernels.Gemm8GroupedParams{
		LeftTiles: p.tilesMap(g, gemm.layout, gemm.params.Left), RightTiles: p.tilesMap(g, gemm.layout, gemm.params.Right),
		Problem: gemm.params, Input: unused, Output: unused, OutputScale: kernels.Null, OutputUe8m0: false, Layout: layout,
		Groups: int32(g.count), ColumnBlocks: int32(gemm.blocksEach), SideTiles: int32(g.sideTiles),
		EarlyBytes: earlyBytes, IsBF16: p.DType == tensor.BF16,
	}
}

// scatterBytes is the epilogue's two buffers for each warpgroup.
func (g groups) scatterBytes() int64 {
	return g.sideTiles / kernels.WarpgroupWarps * 2 * kernels.ScatterLines * kernels.LineBytes
}

func (p planner) persistentCandidate(g groups) ops.Candidate {
	gateUp, gateUpWork := p.persistent(g, p.gateUpGEMM(g, true))
	down, downWork := p.persistent(g, p.downGEMM(g))
	columns := 2 * g.sideTiles * kernels.TileColumns
	return p.aroundGEMMs(fmt.Sprintf("persistent %dx%d", g.rows(), columns), g, gateUp, down, ops.Pass{
		Description:   fmt.Sprintf("persistent CTAs on groups of %d rows by %d columns", g.rows(), columns),
		RoundsWeights: pack.Of(p.Gate.Shape).RoundsWeights(g.n8Tiles),
	}, gateUpWork, downWork)
}

// persistent launches moe_persistent, whose stage is | activations | packed tiles | tile scales |.
func (p planner) persistent(g groups, gemm groupedGEMM) (launch.Launch, []ops.Work) {
	layout, tiles, tilesAt := gemm.layout, 2*g.sideTiles, 2*g.rows()*kernels.LineBytes
	gpu := p.gpu
	gpu.SharedBytesPerBlock -= g.scatterBytes()
	pipeline, config := gpu.PipelineOf(g.sideTiles/kernels.WarpgroupWarps, tilesAt+tiles*layout.TileBytes(), p.persistentDepth(g, layout), 0)
	config.Grid.X, config.SharedBytes = min(g.count*gemm.blocksEach, gpu.SMs), config.SharedBytes+g.scatterBytes()
	l := launch.Launch{Kernel: kernels.MoePersistent(layout.Decoder, g.n8Tiles), Config: config, Params: p.persistentParams(g, gemm, kernels.Gemm8Layout{
		Pipeline: pipeline, TilesAt: uint32(tilesAt), TileScalesAt: uint32(tilesAt + tiles*layout.PackedTileBytes),
		ColumnScalesAt: 0, RowScalesAt: 0, EpilogueAt: 0, OwnAt: 0,
	})}

	kernel, step, foldsScales := ops.Persistent, int64(2), layout.FoldsScales(g.n8Tiles)
	if g.n8Tiles <= kernels.MaxMMAN8Tiles {
		kernel, step, foldsScales = ops.PersistentMMA, 1, layout.FoldsScalesOnMMA(gpu)
	}
	return l, p.overOutcomes(g, func(o outcome) ops.Work {
		work := p.persistentWork(g, gemm, o, step, int64(pipeline.Depth), p.DType.Size())
		work.Kernel, work.FoldsScales = kernel, foldsScales
		return work
	})
}
