package moe

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Plan is the tuned variant. It follows rules and does not autotune, because the output's bits depend on the order
// of accumulation.
func (p Problem) Plan(gpu launch.GPU) ops.Pass {
	plan := planner{p, gpu}
	pass := plan.tuned()
	for i := 1; i < len(pass.Launches); i++ {
		pass.Launches[i].Overlap = gpu.CanOverlap()
	}
	return plan.afterPadding(pass)
}

func (p planner) tuned() ops.Pass {
	// Up to here, under one assignment in eight is expected to share its expert. Reading those weights twice costs
	// less than the sort and the sum.
	if (p.Tokens-1)*p.TopK <= p.Experts/4 {
		each := groups{kernels.Null, p.Assignments(), 1, false}
		return ops.Pass{
			Launches: []launch.Launch{p.gateUp(each, true), p.downSum()}, Workspaces: p.workspaces(gatedRows), Description: "no sort, and the sum fused",
		}
	}
	g := p.tunedGroups()
	return ops.Pass{
		Launches:      []launch.Launch{p.sort(g), p.gateUp(g, true), p.groupedDown(g), p.sum()},
		Workspaces:    append(p.workspaces(gatedRows, resultsRows), g.workspace()),
		Description:   fmt.Sprintf("groups of %d rows", g.rows()),
		RoundsWeights: p.Gate.Format.IsInteger() && g.octets > kernels.MostExactOctets,
	}
}

// Sorted is the usual serving design, with nothing fused.
func (p Problem) Sorted(gpu launch.GPU) ops.Pass {
	plan := planner{p, gpu}
	g := plan.sortedGroups(plan.octets())
	return plan.afterPadding(ops.Pass{
		Launches:    []launch.Launch{plan.sort(g), plan.gateUp(g, false), plan.activate(), plan.groupedDown(g), plan.sum()},
		Workspaces:  append(plan.workspaces(gateRows, upRows, gatedRows, resultsRows), g.workspace()),
		Description: fmt.Sprintf("groups of %d rows", g.rows()),
	})
}

// Looped gives each chosen expert launches of its own, from its count of assignments. The caller writes Table, which
// has tableBytes, in groups of groupRows.
func (p Problem) Looped(gpu launch.GPU, loads []int64) (_ ops.Pass, groupRows, tableBytes int64) {
	plan := planner{p, gpu}
	all := groups{table: kernels.At(Table), octets: plan.octets()}
	var gateUps, downs []launch.Launch
	for _, load := range loads {
		own := groups{all.table.Plus(all.tableBytes()), tensor.CeilDiv(load, all.rows()), all.octets, false}
		gateUps, downs = append(gateUps, plan.gateUp(own, false)), append(downs, plan.groupedDown(own))
		all.count += own.count
	}
	return plan.afterPadding(ops.Pass{
		Launches:    slices.Concat(gateUps, []launch.Launch{plan.activate()}, downs, []launch.Launch{plan.sum()}),
		Workspaces:  plan.workspaces(gateRows, upRows, gatedRows, resultsRows),
		Description: fmt.Sprintf("%d experts in turn, flattered by knowing them beforehand", len(loads)),
	}), all.rows(), all.tableBytes()
}

func (g groups) workspace() ops.Workspace { return ops.Workspace{Name: Table, Bytes: g.tableBytes()} }

func (p planner) workspaces(names ...string) (all []ops.Workspace) {
	for _, name := range names {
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
