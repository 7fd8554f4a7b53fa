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
		most := min(p.gpu.MaxConsumers(kernelOf(gateUp)), p.gpu.MaxConsumers(kernelOf(down)))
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

// quantisesInEpilogue holds where a CTA sees all that a scale of the down GEMM's input depends on.
func (p planner) quantisesInEpilogue() bool {
	return (p.ActQuant().IsFP8Block() || p.ActQuant() == quant.ActFP8Tensor) && p.Inter%quant.FP8Block == 0
}

func (p planner) candidate8(gateUpCTA, downCTA gemm8.CTA) ops.Candidate {
	g := p.sortedGroups(gateUpCTA.N8Tiles)
	g.sideTiles = gateUpCTA.Tiles() / 2
	x := gemm8.Rows{Name: quantisedInput, Format: p.ActQuant(), Count: p.Tokens, K: p.Hidden}
	gated := gemm8.Rows{Name: quantisedGated, Format: p.ActQuant(), Count: p.Assignments(), K: p.Inter}
	between, into, rows := []launch.Launch{gated.Quantise(p.gpu, p.gatedQuantiser(), downCTA.Decoder)}, (*gemm8.Rows)(nil), p.workspaces(gatedRows, resultsRows)
	if p.quantisesInEpilogue() {
		between, into, rows = nil, &gated, p.workspaces(resultsRows)
	}
	gateUp, gateUpWork := p.grouped8(g, gateUpCTA, p.gateUpGEMM(g, true), x, into)
	down, downWork := p.grouped8(g, downCTA, p.downGEMM(g), gated, nil)

	shape := fmt.Sprintf("%d rows by %d columns", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns)
	pass := ops.Pass{
		Launches:    slices.Concat([]launch.Launch{p.sort(g), x.Quantise(p.gpu, p.inputQuantiser(), gateUpCTA.Decoder), gateUp}, between, []launch.Launch{down, p.sum()}),
		Workspaces:  append(rows, g.workspace(), ops.Workspace{Name: x.Name, Bytes: x.Bytes()}, ops.Workspace{Name: gated.Name, Bytes: gated.Bytes()}),
		Description: "8-bit wgmma on groups of " + shape,
	}
	gateUpCTA.Decoder.StatePrecision(&pass, p.Gate.Shape, p.Hidden)
	downCTA.Decoder.StatePrecision(&pass, p.Down.Shape, p.Inter)
	return p.candidate(fmt.Sprintf("wgmma8 %dx%d", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns), pass, gateUpWork, downWork, p.sortAndSumWork())
}

// grouped8 writes the GEMM's 16-bit outputs, or if `into` is set, quantises them there.
func (p planner) grouped8(g groups, cta gemm8.CTA, gemm groupedGEMM, input gemm8.Rows, into *gemm8.Rows) (launch.Launch, ops.Work) {
	none := kernels.Rows{First: kernels.Null, Pitch: 0}
	gemm.params.Input = none
	output, outputScale := kernels.QuantisedRows{Codes: kernels.Null, Scales: kernels.Null, Pitch: 0, ScalePitch: 0}, kernels.Null
	run, rowBytes := int64(1), tensor.I32.Size() // a row's assignment
	if into != nil {
		gemm.params.LeftOutput, gemm.params.RightOutput, output = none, none, into.Params()
		if p.ActQuant().HasGlobalScale() {
			outputScale = p.gatedQuantiser().GlobalScale
		}
		sideColumns := g.sideTiles * kernels.TileColumns
		run = quant.FP8Block / sideColumns
		rowBytes += (run - 1) * sideColumns * p.DType.Size()
	}
	items := g.count * gemm.blocksEach
	grid := min(items/run, p.gpu.SMs)
	extras := gemm8.Extras{Epilogue: cta.TransposeBytes(kernels.EpilogueN8Tiles), Own: g.rows() * rowBytes}
	layout, config := cta.Layout(p.gpu, gemm.layout, gemm.layout.KTiles*tensor.CeilDiv(items, grid), extras)
	config.Grid.X = grid
	l := launch.Launch{Kernel: kernelOf(cta), Config: config, Params: kernels.Gemm8GroupedParams{
		LeftTiles: p.tilesMap(g, gemm.layout, gemm.params.Left), RightTiles: p.tilesMap(g, gemm.layout, gemm.params.Right),
		Problem: gemm.params, Input: input.Params(), Output: output, OutputScale: outputScale, Run: int32(run), Layout: layout,
		OutputUe8m0: p.ActQuant() == quant.ActFP8BlockUE8M0,
		Groups:      int32(g.count), ColumnBlocks: int32(gemm.blocksEach), SideTiles: int32(g.sideTiles), PingPong: cta.PingPongs(), IsBF16: p.DType == tensor.BF16,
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
