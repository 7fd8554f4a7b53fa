package moe

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// persistentN8Tiles lists the group sizes of kernels/gemm8/persistent.cuh.
var persistentN8Tiles = []int64{6, 10, 12, 18}

// persistentCandidates has each group size with two warpgroups or more, where groups of 32 rows would be too small.
func (p planner) persistentCandidates() (all []ops.Candidate) {
	if p.highLoad() <= kernels.MaxExactN8Tiles*kernels.N8Rows {
		return nil
	}
	for _, n8Tiles := range persistentN8Tiles {
		most := func(w Projection) int64 { return p.gpu.MaxConsumers(kernels.MoePersistent(w.Kernel().Decoder, n8Tiles)) }
		g := p.sortedGroups(n8Tiles)
		for warpgroups := int64(2); warpgroups <= min(most(p.Up), most(p.Down)); warpgroups++ {
			g.sideTiles = warpgroups * kernels.WarpgroupWarps
			gateUp, gateUpWork := p.persistent(g, p.gateUpGEMM(g, true))
			down, downWork := p.persistent(g, p.downGEMM(g))
			columns := 2 * g.sideTiles * kernels.TileColumns
			launches := steps{[]launch.Launch{p.sort(g)}, []launch.Launch{gateUp}, []launch.Launch{down, p.sum()}}
			all = append(all, p.candidate(fmt.Sprintf("persistent %dx%d", g.rows(), columns), p.on16Bits(launches, ops.Pass{
				Workspaces:    append(p.workspaces(gatedRows, resultsRows), g.workspace()),
				Description:   fmt.Sprintf("persistent wgmma on groups of %d rows by %d columns", g.rows(), columns),
				RoundsWeights: pack.Of(p.Gate.Shape).RoundsWeights(n8Tiles),
			}), gateUpWork, downWork, p.sortAndSumWork()))
		}
	}
	return all
}

func (p planner) persistent(g groups, gemm groupedGEMM) (launch.Launch, ops.Work) {
	layout, tiles, warpgroups := gemm.layout, 2*g.sideTiles, g.sideTiles/kernels.WarpgroupWarps
	tilesAt, buffers := 2*g.rows()*kernels.LineBytes, warpgroups*2*kernels.ScatterLines*kernels.LineBytes
	gpu := p.gpu
	gpu.SharedBytesPerBlock -= buffers
	pipeline, config := gpu.PipelineOf(warpgroups, tilesAt+tiles*layout.TileBytes(), kernels.MaxPipelineDepth, 0)
	config.Grid.X, config.SharedBytes = min(g.count*gemm.blocksEach, gpu.SMs), config.SharedBytes+buffers
	unused := kernels.QuantisedRows{Codes: kernels.Null, Scales: kernels.Null, Pitch: 0, ScalePitch: 0}
	l := launch.Launch{Kernel: kernels.MoePersistent(layout.Decoder, g.n8Tiles), Config: config, Params: kernels.Gemm8GroupedParams{
		LeftTiles: p.tilesMap(g, layout, gemm.params.Left), RightTiles: p.tilesMap(g, layout, gemm.params.Right),
		Problem: gemm.params, Input: unused, Output: unused, OutputScale: kernels.Null, OutputUe8m0: false,
		Layout: kernels.Gemm8Layout{
			Pipeline: pipeline, TilesAt: uint32(tilesAt), TileScalesAt: uint32(tilesAt + tiles*layout.PackedTileBytes),
			ColumnScalesAt: 0, RowScalesAt: 0, EpilogueAt: 0, OwnAt: 0,
		},
		Groups: int32(g.count), ColumnBlocks: int32(gemm.blocksEach), SideTiles: int32(g.sideTiles), IsBF16: p.DType == tensor.BF16,
	}}

	busy := p.expectedGroups(g.rows())
	rows := float64(p.Assignments()) / busy
	return l, ops.Work{
		Kernel: ops.Grouped8, Decoder: string(layout.Format), ScalesPerKTile: layout.ScalesPerKTile, FoldsScales: layout.FoldsScales(g.n8Tiles),
		CTAs: busy * float64(gemm.blocksEach), SMs: gpu.SMs, CTAsPerSM: 1, Warps: g.sideTiles, Tiles: 2,
		KTiles: float64(layout.KTiles), N8Tiles: max(2*p.expectedGroups(2*kernels.N8Rows)/busy, 4), Depth: float64(pipeline.Depth),
		LoadBytes: float64(layout.KTiles) * (float64(tiles*layout.TileBytes()) + rows*2*kernels.TileK),
		DRAMBytes: p.expectedGroups(p.Tokens) * float64(gemm.matrices*layout.Bytes()), Outputs: rows * float64(tiles*kernels.TileColumns),
	}
}
