package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm8"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// wgmma8N8Tiles lists the group sizes of kernels/gemm8/grouped.cuh. A decoder has one of the last two.
var wgmma8N8Tiles = []int64{2, 4, 6, 10, 16, 18}

func kernelOf(cta gemm8.CTA) kernels.Kernel {
	return kernels.Gemm8Grouped(cta.Decoder.Type, cta.N8Tiles)
}

// candidates8 has each group size, up to the first that holds nearly every expert's tokens, with two warpgroups or more.
func (p planner) candidates8() (all []ops.Candidate) {
	forGateUp, forDown := gemm8.Decoders(p.Up.Shape, false), gemm8.Decoders(p.Down.Shape, false)
	if len(forGateUp) == 0 || len(forDown) == 0 {
		return nil
	}
	for _, n8Tiles := range wgmma8N8Tiles {
		gateUp := gemm8.CTA{Decoder: forGateUp[0], N8Tiles: n8Tiles, Sides: 2, ConsumerGroups: 1}
		down := gateUp
		down.Decoder = forDown[0]
		most := min(p.gpu.MaxConsumers(kernelOf(gateUp)), p.gpu.MaxConsumers(kernelOf(down)))
		for warpgroups := int64(2); warpgroups <= most; warpgroups++ {
			gateUp.Warpgroups, down.Warpgroups = warpgroups, warpgroups
			all = append(all, p.candidate8(gateUp, down))
		}
		if most > 0 && gateUp.Rows() >= p.highLoad() {
			break
		}
	}
	return all
}

// quantisesInEpilogue holds where a CTA sees all that a scale of the down GEMM's input depends on.
func (p planner) quantisesInEpilogue(g groups) bool {
	return p.GLU.HasGate() && (p.ActQuant().IsFP8Block() || p.ActQuant() == quant.ActFP8Tensor) && p.Inter%quant.FP8Block == 0 && g.sideTiles*kernels.TileColumns == quant.FP8Block
}

func (p planner) candidate8(gateUpCTA, downCTA gemm8.CTA) ops.Candidate {
	g := p.sortedGroups(gateUpCTA.N8Tiles)
	g.sideTiles = gateUpCTA.Tiles() / 2
	x := gemm8.Rows{Name: quantisedInput, Format: p.ActQuant(), Count: p.Tokens, K: p.Hidden}
	gated := gemm8.Rows{Name: quantisedGated, Format: p.ActQuant(), Count: p.Assignments(), K: p.Inter}
	between, into, rows := []launch.Launch{gated.Quantise(p.gpu, p.gatedQuantiser(), downCTA.Decoder)}, (*gemm8.Rows)(nil), p.workspaces(gatedRows, resultsRows)
	work := []ops.Work{p.sortAndSumWork(), {Kernel: ops.QuantiseRows, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(p.Assignments() * p.Inter * (p.DType.Size() + 1))}}
	if p.quantisesInEpilogue(g) {
		between, into, rows, work = nil, &gated, p.workspaces(resultsRows), work[:1]
	}
	gateUp, gateUpWork := p.grouped8(g, gateUpCTA, p.gateUpGEMM(g, true), x, into)
	down, downWork := p.grouped8(g, downCTA, p.downGEMM(g), gated, nil)

	shape := fmt.Sprintf("%d rows by %d columns", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns)
	pass := ops.Pass{
		Launches:    slices.Concat([]launch.Launch{p.sort(g), x.Quantise(p.gpu, p.inputQuantiser(), gateUpCTA.Decoder), gateUp}, between, []launch.Launch{down, p.sum()}),
		Workspaces:  append(rows, g.workspace(), ops.Workspace{Name: x.Name, Bytes: x.Bytes()}, ops.Workspace{Name: gated.Name, Bytes: gated.Bytes()}),
		Description: "8-bit wgmma on groups of " + shape,
	}
	gateUpCTA.Decoder.StatePrecision(&pass, p.Up.Shape, p.Hidden)
	downCTA.Decoder.StatePrecision(&pass, p.Down.Shape, p.Inter)
	return p.candidate(fmt.Sprintf("wgmma8 %dx%d", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns), pass, append([]ops.Work{gateUpWork, downWork}, work...)...)
}

// grouped8 writes the GEMM's 16-bit outputs, or if `into` is set, quantises them there.
func (p planner) grouped8(g groups, cta gemm8.CTA, gemm groupedGEMM, input gemm8.Rows, into *gemm8.Rows) (launch.Launch, ops.Work) {
	none := kernels.Rows{First: kernels.Null, Pitch: 0}
	gemm.params.Input = none
	output, outputScale := kernels.QuantisedRows{Codes: kernels.Null, Scales: kernels.Null, Pitch: 0, ScalePitch: 0}, kernels.Null
	if into != nil {
		gemm.params.LeftOutput, gemm.params.RightOutput, output = none, none, into.Params()
		if p.ActQuant().HasGlobalScale() {
			outputScale = p.gatedQuantiser().GlobalScale
		}
	}
	items := g.count * gemm.blocksEach
	grid := min(items, p.gpu.SMs)
	extras := gemm8.Extras{Epilogue: cta.Warpgroups * 2 * kernels.ScatterLines * kernels.LineBytes}
	layout, config := cta.Layout(p.gpu, gemm.layout, gemm.layout.KTiles*tensor.CeilDiv(items, grid), extras)
	config.Grid.X = grid
	l := launch.Launch{Kernel: kernelOf(cta), Config: config, Params: kernels.Gemm8GroupedParams{
		LeftTiles: p.tilesMap(g, gemm.layout, gemm.params.Left), RightTiles: p.tilesMap(g, gemm.layout, gemm.params.Right),
		Problem: gemm.params, Input: input.Params(), Output: output, OutputScale: outputScale, Layout: layout,
		OutputUe8m0: p.ActQuant() == quant.ActFP8BlockUE8M0,
		Groups:      int32(g.count), ColumnBlocks: int32(gemm.blocksEach), SideTiles: int32(g.sideTiles), IsBF16: p.DType == tensor.BF16,
	}}

	busy := p.expectedGroups(g.rows())
	rows := float64(p.Assignments()) / busy
	work := cta.Decoder.Work(ops.Work{
		Kernel: ops.Grouped8, CTAs: busy * float64(gemm.blocksEach), SMs: p.gpu.SMs, Warps: g.sideTiles,
		KTiles: float64(gemm.layout.KTiles), N8Tiles: float64(cta.N8Tiles), Depth: float64(layout.Pipeline.Depth),
		LoadBytes: float64(gemm.layout.KTiles) * (float64(cta.Tiles()*gemm.layout.TileBytes()) + rows*kernels.TileK),
		DRAMBytes: p.expectedGroups(p.Tokens) * float64(gemm.matrices*gemm.layout.Bytes()), Outputs: rows * float64(cta.Tiles()*kernels.TileColumns),
	})
	work.Tiles = float64(cta.Sides)
	return l, work
}
