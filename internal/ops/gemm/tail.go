package gemm

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/ops"
)

// Wave quantisation: a nearly empty last wave idles most SMs for a whole CTA's time. A tail launch under PDL can take those
// columns in smaller CTAs, each of which starts as an SM comes free:
//
//	one launch     | wave 1     | wave 2     | wave 3, on few SMs |
//	two launches   | wave 1     | wave 2     | tail |

// mainCandidates is how many of the cheapest CTA shapes are also tried with a tail.
const mainCandidates = 3

// schedule is the launches that together take all the columns: one, or a main launch and a tail.
type schedule []tiling

func (p planner) schedules() (all []schedule) {
	for _, t := range p.tilings(span{0, p.Tiles}) {
		all = append(all, schedule{t})
	}
	mains := p.blockShapes()
	slices.SortStableFunc(mains, func(a, b tiling) int { return cmp.Compare(p.tilingCost(a), p.tilingCost(b)) })
	for _, main := range mains[:min(len(mains), mainCandidates)] {
		inWholeWaves := p.blocks(main) / p.gpu.SMs * p.gpu.SMs
		main.end = inWholeWaves / p.rowBlocks(main) * main.tiles()
		if main.end > 0 && main.end < p.Tiles {
			all = append(all, p.withTail(main))
		}
	}
	return all
}

func (p planner) withTail(main tiling) schedule {
	// add_partials reduces every column, so a tail cannot split K over several clusters.
	tails := slices.DeleteFunc(p.tilings(span{main.end, p.Tiles}), func(t tiling) bool { return t.clusters > 1 })
	return schedule{main, ops.Cheapest(tails, p.tilingCost)}
}

func (p planner) cheapestSchedule() schedule {
	c := ops.Cheapest(p.schedules(), p.scheduleCost)
	c[0] = p.withSecondGroup(c[0])
	return c
}

// scheduleCost estimates the time in ns.
func (p planner) scheduleCost(c schedule) float64 {
	if len(c) == 1 {
		return p.tilingCost(c[0])
	}
	return p.tilingCost(c[0]) + p.costs.Wgmma.TailNS + p.tilingCost(c[1])
}

func (p planner) wgmmaLaunches(c schedule) mainLaunches {
	whole := p.wgmma(c[0])
	if len(c) == 1 {
		return whole
	}
	tail := p.wgmma(c[1])
	tail.launches[0].PDL = true
	whole.launches = append(whole.launches, tail.launches...)
	whole.roundsWeights = whole.roundsWeights || tail.roundsWeights
	whole.description += "; tail launch: " + tail.description + tail.splitNote()
	return whole
}
