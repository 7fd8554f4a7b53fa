package gemm

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/ops"
)

// Wave quantisation: a nearly empty last wave idles most SMs for a whole CTA's time. A tail launch under PDL can take those
// columns in smaller CTAs, each of which starts as an SM comes free:
//
//	one launch     | wave 1     | wave 2     | wave 3, on few SMs |
//	two launches   | wave 1     | wave 2     | tail |

// The mainCandidates cheapest CTA shapes are each paired with their tailCandidates cheapest tails. All pairs would be thousands.
const mainCandidates, tailCandidates = 4, 2

// schedule is the launches that together take all the columns: one, or a main launch and a tail.
type schedule []tiling

func (p planner) schedules() (all []schedule) {
	for _, t := range p.tilings(span{0, p.Tiles}) {
		all = append(all, schedule{t})
	}
	mains := p.cheapestFirst(p.blockShapes())
	for _, main := range mains[:min(len(mains), mainCandidates)] {
		inWholeWaves := p.blocks(main) / p.gpu.SMs * p.gpu.SMs
		main.end = inWholeWaves / p.rowBlocks(main) * main.tiles()
		if main.end > 0 && main.end < p.Tiles {
			tails := p.tails(main)
			for _, tail := range tails[:min(len(tails), tailCandidates)] {
				all = append(all, schedule{main, tail})
			}
		}
	}
	return all
}

// tails lists the launches for the columns after main's. add_partials reduces every column, so a tail cannot split K over
// several clusters.
func (p planner) tails(main tiling) []tiling {
	return p.cheapestFirst(slices.DeleteFunc(p.tilings(span{main.end, p.Tiles}), func(t tiling) bool { return t.clusters > 1 }))
}

func (p planner) cheapestFirst(tilings []tiling) []tiling {
	return ops.SortedBy(tilings, func(t tiling) float64 { return p.costs.Estimate(p.wgmmaWork(t)) })
}

func (p planner) scheduled(c schedule) ops.Candidate {
	name, work := "wgmma "+c[0].name(), []ops.Work{p.wgmmaWork(c[0])}
	if len(c) > 1 {
		name, work = name+" + "+c[1].name(), append(work, p.wgmmaWork(c[1]))
		work[1].Follows = true
	}
	gates := c[0].ways() == 1 && c[len(c)-1].ways() == 1
	return p.candidate(name, c[0].split, gates, func() mainLaunches { return p.wgmmaLaunches(c) }, work...)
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
