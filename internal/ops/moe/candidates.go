package moe

import (
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// maxUnsortedTokens bounds the candidate with no sort, which reads an expert once for each of its tokens.
const maxUnsortedTokens = 32

// Candidates lists the kernels and group sizes that the cost model chooses among.
func (p Problem) Candidates(gpu launch.GPU) (all []ops.Candidate) {
	plan := p.plannerFor(gpu)
	if p.Tokens <= maxUnsortedTokens {
		all = append(all, plan.unsorted())
	}
	for _, g := range plan.groupings() {
		all = append(all, plan.sortedInto(g))
	}
	all = append(all, plan.persistentCandidates()...)
	if p.ActOrder { // its gather takes 16-bit rows
		return all
	}
	return append(all, plan.candidates8()...)
}

// highLoad is the tokens that few experts exceed under uniform routing.
func (p planner) highLoad() int64 {
	const deviations = 2.5
	mean := float64(p.Assignments()) / float64(p.Experts)
	return min(int64(mean+deviations*math.Sqrt(mean)), p.Tokens)
}

// groupings has the group sizes of moe_grouped and moe_wgmma, up to the first that holds every token.
func (p planner) groupings() (all []groups) {
	for _, n8Tiles := range groupN8Tiles {
		g := p.sortedGroups(n8Tiles)
		if n8Tiles <= kernels.MaxMMAN8Tiles {
			all = append(all, g)
		}
		if p.hasWgmmaFor(n8Tiles) {
			all = append(all, g.onWgmma())
		}
		if g.rows() >= p.Tokens {
			break
		}
	}
	return all
}

func (p planner) unsorted() ops.Candidate {
	each := groups{table: kernels.Null, count: p.Assignments(), n8Tiles: 1, sideTiles: 1}
	gateUp, downSum := p.gateUp(each, true), p.downSum()
	return p.candidate("unsorted", p.on16Bits(steps{gateUp: []launch.Launch{gateUp}, down: []launch.Launch{downSum}}, ops.Pass{
		Workspaces: p.workspaces(gatedRows), Description: "no sort, and the sum fused",
	}), p.groupedWork(each, gateUp, p.Up, p.upMatrices()), p.downSumWork(each, downSum))
}

func (p planner) sortedInto(g groups) ops.Candidate {
	name, gateUp, down := "mma", p.gateUp(g, true), p.groupedDown(g)
	if g.usesWgmma {
		name = "wgmma"
	}
	return p.aroundGEMMs(fmt.Sprint(name, " ", g.rows()), g, gateUp, down, ops.Pass{Description: fmt.Sprintf("groups of %d rows", g.rows())},
		p.groupedWork(g, gateUp, p.Up, p.upMatrices()), p.groupedWork(g, down, p.Down, 1))
}

// aroundGEMMs adds the sort, the sum and the workspaces to two grouped GEMMs on 16-bit rows.
func (p planner) aroundGEMMs(name string, g groups, gateUp, down launch.Launch, pass ops.Pass, gateUpWork, downWork []ops.Work) ops.Candidate {
	all := steps{[]launch.Launch{p.sort(g)}, []launch.Launch{gateUp}, []launch.Launch{down, p.sum()}}
	pass.Workspaces = append(p.workspaces(gatedRows, resultsRows), g.workspace())
	return p.candidate(name, p.on16Bits(all, pass), gateUpWork, downWork, p.sortAndSumWork(g))
}

// candidate chains the launches with PDL.
func (p planner) candidate(name string, pass ops.Pass, work ...[]ops.Work) ops.Candidate {
	for i := 1; i < len(pass.Launches); i++ {
		pass.Launches[i].PDL = p.gpu.HasPDL()
	}
	return ops.Candidate{Name: name, Work: slices.Concat(work...), Pass: func() ops.Pass { return p.afterPadding(pass) }}
}
