package moe

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/kernels"
)

// The workspaces of the two quantisers.
const quantisedInput, quantisedGated = "quantised x", "quantised gated"

func (p planner) quantises() bool { return p.ActQuant() != quant.ActNone }

// inputQuantiser follows the sort, if there is one, and under PDL runs beside it.
func (p planner) inputQuantiser() actquant.Problem {
	q := actquant.Of(p.ActQuant(), Input, p.DType, p.Tokens, p.Hidden)
	q.OverlapsPrevious = true
	return q
}

func (p planner) gatedQuantiser() actquant.Problem {
	q := actquant.Of(p.ActQuant(), Gated, p.DType, p.Assignments(), p.Inter)
	q.Pitch = int64(rowsOf(gatedRows, p.Inter).Pitch)
	return q
}

// steps is a pass's launches, in the three runs that the quantisers separate.
type steps struct{ sort, gateUp, down []launch.Launch }

// on16Bits completes a pass whose GEMMs read 16-bit rows: it quantises their inputs if the scheme does, and then gathers them
// under act-order.
func (p planner) on16Bits(s steps, pass ops.Pass) ops.Pass {
	bytes := func(count int64, rows kernels.Rows) int64 { return count * int64(rows.Pitch) * p.DType.Size() }
	x, gated := p.inputRows(), p.downRows()
	if p.ActOrder {
		gatherInput, gatheredX := p.gather(InputOrder, x, p.TopK, p.Hidden, gatheredInput)
		gatherGated, gatheredRows := p.gather(GatedOrder, gated, 1, p.Inter, gatheredGated)
		s.gateUp, s.down = slices.Insert(s.gateUp, 0, gatherInput), slices.Insert(s.down, 0, gatherGated)
		pass.Workspaces = append(pass.Workspaces, gatheredX, gatheredRows)
	}
	if p.quantises() {
		s.gateUp = slices.Insert(s.gateUp, 0, p.inputQuantiser().Values(p.gpu, x.First, int64(x.Pitch)))
		s.down = slices.Insert(s.down, 0, p.gatedQuantiser().Values(p.gpu, gated.First, int64(gated.Pitch)))
		pass.RoundsActivations = true
		pass.Workspaces = append(pass.Workspaces,
			ops.Workspace{Name: quantisedInput, Bytes: bytes(p.Tokens, x)}, ops.Workspace{Name: quantisedGated, Bytes: bytes(p.Assignments(), gated)})
	}
	pass.Launches = slices.Concat(s.sort, s.gateUp, s.down)
	return pass
}
