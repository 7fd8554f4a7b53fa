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
	g := p.persistentGroups(gateUpCTA.N8Tiles, gateUpCTA.Warpgroups)
	x := gemm8.Rows{Name: quantisedInput, Format: p.ActQuant(), Count: p.Tokens, K: p.Hidden}
	gated := gemm8.Rows{Name: quantisedGated, Format: p.ActQuant(), Count: p.Assignments(), K: p.Inter}
	between, into, rows := []launch.Launch{gated.Quantise(p.gpu, p.gatedQuantiser(), downCTA.Decoder)}, (*gemm8.Rows)(nil), p.workspaces(gatedRows, resultsRows)
	betweenWork := []ops.Work{{Kernel: ops.QuantiseRows, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(p.Assignments() * p.Inter * (p.DType.Size() + 1))}}
	if p.quantisesInEpilogue(g) {
		between, into, rows, betweenWork = nil, &gated, p.workspaces(resultsRows), nil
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
	return p.candidate(fmt.Sprintf("wgmma8 %dx%d", g.rows(), gateUpCTA.Tiles()*kernels.TileColumns), pass, gateUpWork, downWork, betweenWork, p.sortAndSumWork(g))
}

// grouped8 writes the GEMM's 16-bit outputs, or if `into` is set, quantises them there.
func (p planner) grouped8(g groups, cta gemm8.CTA, gemm groupedGEMM, input gemm8.Rows, into *gemm8.Rows) (launch.Launch, []ops.Work) {
	none := kernels.Rows{First: kernels.Null, Pitch: 0}
	gemm.params.Input = none
	if into != nil {
		gemm.params.LeftOutput, gemm.params.RightOutput = none, none
	}
	items := g.count * gemm.blocksEach
	grid := min(items, p.gpu.SMs)
	depth := min(gemm.layout.KTiles*tensor.CeilDiv(items, grid), p.persistentDepth(g, gemm.layout))
	layout, config := cta.Layout(p.gpu, gemm.layout, depth, gemm8.Extras{Epilogue: g.scatterBytes()})
	config.Grid.X = grid
	params := p.persistentParams(g, gemm, layout)
	params.Input, params.OutputUe8m0 = input.Params(), p.ActQuant() == quant.ActFP8BlockUE8M0
	if into != nil {
		params.Output = into.Params()
		if p.ActQuant().HasGlobalScale() {
			params.OutputScale = p.gatedQuantiser().GlobalScale
		}
	}

	return launch.Launch{Kernel: kernelOf(cta), Config: config, Params: params}, p.overOutcomes(g, func(o outcome) ops.Work {
		work := cta.Decoder.Work(p.persistentWork(g, gemm, o, 2, int64(layout.Pipeline.Depth), 1))
		work.Kernel, work.Tiles = ops.Grouped8, float64(cta.Sides)
		return work
	})
}
