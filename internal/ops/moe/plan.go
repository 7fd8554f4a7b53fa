package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Plan is the tuned variant. It chooses by a cost model and does not autotune, because the output's bits depend on the order of
// accumulation.
func (p Problem) Plan(gpu launch.GPU) ops.Pass {
	return ops.CostsOf(gpu).Cheapest(p.Candidates(gpu)).Pass()
}

// Sorted is the usual serving design, with nothing fused.
func (p Problem) Sorted(gpu launch.GPU) ops.Pass {
	plan := p.plannerFor(gpu)
	g := plan.sortedGroups(plan.n8Tiles())
	all := steps{[]launch.Launch{plan.sort(g)}, []launch.Launch{plan.gateUp(g, false), plan.activate()}, []launch.Launch{plan.groupedDown(g), plan.sum()}}
	return plan.afterPadding(plan.on16Bits(all, ops.Pass{
		Workspaces:  append(plan.workspaces(gateRows, upRows, gatedRows, resultsRows), g.workspace()),
		Description: fmt.Sprintf("groups of %d rows", g.rows()),
	}))
}

// Looped launches each chosen expert's GEMMs separately. loads counts each one's assignments. The caller must write Table, which
// is tableBytes long, in groups of groupRows.
func (p Problem) Looped(gpu launch.GPU, loads []int64) (_ ops.Pass, groupRows, tableBytes int64) {
	plan := p.plannerFor(gpu)
	all := groups{table: kernels.At(Table), n8Tiles: plan.n8Tiles(), sideTiles: 1}
	var gateUps, downs []launch.Launch
	for _, load := range loads {
		own := all
		own.table, own.count = all.table.Plus(all.tableBytes()), tensor.CeilDiv(load, all.rows())
		gateUps, downs = append(gateUps, plan.gateUp(own, false)), append(downs, plan.groupedDown(own))
		all.count += own.count
	}
	return plan.afterPadding(plan.on16Bits(steps{gateUp: append(gateUps, plan.activate()), down: append(downs, plan.sum())}, ops.Pass{
		Workspaces:  plan.workspaces(gateRows, upRows, gatedRows, resultsRows),
		Description: fmt.Sprintf("%d experts one by one, sorted on the host outside the timing", len(loads)),
	})), all.rows(), all.tableBytes()
}

func (g groups) workspace() ops.Workspace { return ops.Workspace{Name: Table, Bytes: g.tableBytes()} }

func (p planner) workspaces(names ...string) (all []ops.Workspace) {
	for _, name := range names {
		if name == gateRows && !p.GLU.HasGate() {
			continue
		}
		width := p.Inter
		if name == resultsRows {
			width = p.Hidden
		}
		all = append(all, ops.Workspace{Name: name, Bytes: p.Assignments() * int64(rowsOf(name, width).Pitch) * p.DType.Size()})
	}
	return all
}

// afterPadding first pads the rows of Input to whole vectors, where they need it.
func (p planner) afterPadding(pass ops.Pass) ops.Pass {
	if p.needsPadding() {
		pass.Workspaces = slices.Insert(pass.Workspaces, 0, ops.Workspace{Name: paddedInput, Bytes: p.Tokens * int64(p.inputRows().Pitch) * p.DType.Size()})
		pass.Launches = slices.Insert(pass.Launches, 0, p.pad())
	}
	return pass
}
