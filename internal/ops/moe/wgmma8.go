package moe

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm8"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// wgmma8N8Tiles lists the group sizes of kernels/gemm8/grouped.cuh.
var wgmma8N8Tiles = []int64{2, 4, 8, 12, 20, 32}

func kernelOf(cta gemm8.CTA) kernels.Kernel {
	return kernels.Gemm8Grouped(cta.Decoder.Type, cta.N8Tiles)
}

// candidates8 has each group size, up to the first that holds nearly every expert's tokens, with one or two warpgroups a side.
func (p planner) candidates8() (all []ops.Candidate) {
	forGateUp, forDown := gemm8.Decoders(p.Gate.Shape, false), gemm8.Decoders(p.Down.Shape, false)
	if len(forGateUp) == 0 || len(forDown) == 0 {
		return nil
	}
	for _, n8Tiles := range wgmma8N8Tiles {
		gateUp, down := gemm8.CTA{Decoder: forGateUp[0], N8Tiles: n8Tiles}, gemm8.CTA{Decoder: forDown[0], N8Tiles: n8Tiles}
		most := min(gemm8.MaxConsumers(p.gpu, kernelOf(gateUp)), gemm8.MaxConsumers(p.gpu, kernelOf(down)))
		for consumers := int64(2); consumers <= most; consumers += 2 {
			gateUp.Consumers, down.Consumers = consumers, consumers
			all = append(all, p.candidate8(gateUp, down))
		}
		if gateUp.Rows() >= p.highLoad() {
			break
		}
	}
	return all
}

func (p planner) candidate8(gateUpCTA, downCTA gemm8.CTA) ops.Candidate {
	g := p.sortedGroups(gateUpCTA.N8Tiles)
	g.sideTiles = gateUpCTA.Tiles() / 2
	x := gemm8.Rows{Name: quantisedInput, Format: p.ActQuant(), Count: p.Tokens, K: p.Hidden}
	gated := gemm8.Rows{Name: quantisedGated, Format: p.ActQuant(), Count: p.Assignments(), K: p.Inter}
	gateUp, gateUpWork := p.grouped8(g, gateUpCTA, p.gateUpGEMM(g, true), x)
	down, downWork := p.grouped8(g, downCTA, p.downGEMM(g), gated)

	shape := fmt.Sprintf("%d rows by %d columns", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns)
	pass := ops.Pass{
		Launches: []launch.Launch{
			p.sort(g), x.Quantise(p.gpu, p.inputQuantiser(), gateUpCTA.Decoder), gateUp,
			gated.Quantise(p.gpu, p.gatedQuantiser(), downCTA.Decoder), down, p.sum(),
		},
		Workspaces: append(p.workspaces(gatedRows, resultsRows), g.workspace(),
			ops.Workspace{Name: x.Name, Bytes: x.Bytes()}, ops.Workspace{Name: gated.Name, Bytes: gated.Bytes()}),
		Description: "8-bit wgmma on groups of " + shape,
	}
	gateUpCTA.Decoder.StatePrecision(&pass, p.Gate.Shape, p.Hidden)
	downCTA.Decoder.StatePrecision(&pass, p.Down.Shape, p.Inter)
	return p.candidate(fmt.Sprintf("wgmma8 %dx%d", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns), pass, gateUpWork, downWork, p.sortAndSumWork())
}

func (p planner) grouped8(g groups, cta gemm8.CTA, gemm groupedGEMM, input gemm8.Rows) (launch.Launch, ops.Work) {
	items := g.count * gemm.blocksEach
	grid := min(items, p.gpu.SMs)
	layout, config := cta.Layout(p.gpu, gemm.layout, gemm.layout.KTiles*tensor.CeilDiv(items, grid), g.rows()*tensor.I32.Size(), false)
	config.Grid.X = grid
	gemm.params.Input = kernels.Rows{First: kernels.Null, Pitch: 0}
	l := launch.Launch{Kernel: kernelOf(cta), Config: config, Params: kernels.Gemm8GroupedParams{
		LeftTiles: p.tilesMap(g, gemm.layout, gemm.params.Left), RightTiles: p.tilesMap(g, gemm.layout, gemm.params.Right),
		Problem: gemm.params, Input: input.Params(), Layout: layout,
		Groups: int32(g.count), ColumnBlocks: int32(gemm.blocksEach), SideTiles: int32(g.sideTiles), IsBF16: p.DType == tensor.BF16,
	}}

	busy := p.expectedGroups(g.rows())
	rows := float64(p.Assignments()) / busy
	return l, cta.Decoder.Work(ops.Work{
		Kernel: ops.Grouped8, CTAs: busy * float64(gemm.blocksEach), SMs: p.gpu.SMs, Warps: cta.Tiles(),
		KTiles: float64(gemm.layout.KTiles), N8Tiles: float64(cta.N8Tiles), Depth: float64(layout.Pipeline.Depth),
		LoadBytes: float64(gemm.layout.KTiles) * (float64(cta.Tiles()*gemm.layout.TileBytes()) + rows*kernels.TileK),
		DRAMBytes: p.expectedGroups(p.Tokens) * float64(gemm.matrices*gemm.layout.Bytes()), Outputs: rows * float64(cta.Tiles()*kernels.TileColumns),
	})
}
