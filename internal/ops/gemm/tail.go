package gemm

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/ops"
)

// A last wave that is far from full leaves SMs idle for as long as a block takes. A second launch can take those
// columns in smaller blocks, each of which starts as an SM comes free:
//
//	one launch     | wave 1     | wave 2     | wave 3, on few SMs |
//	two launches   | wave 1     | wave 2     | tail |

// headRivals is how many shapes of block are tried before a tail.
const headRivals = 3

// cover is the tilings that take all the columns between them: one, or a head and a tail.
type cover []tiling

func (p planner) covers() (all []cover) {
	for _, t := range p.tilings(span{0, p.Tiles}) {
		all = append(all, cover{t})
	}
	heads := p.blockShapes()
	slices.SortStableFunc(heads, func(a, b tiling) int { return cmp.Compare(p.tilingCost(a), p.tilingCost(b)) })
	for _, head := range heads[:min(len(heads), headRivals)] {
		inWholeWaves := p.blocks(head) / p.gpu.SMs * p.gpu.SMs
		head.end = inWholeWaves / p.rowBlocks(head) * head.tiles()
		if head.end > 0 && head.end < p.Tiles {
			all = append(all, p.withTail(head))
		}
	}
	return all
}

func (p planner) withTail(head tiling) cover {
	// add_partials takes all the columns, so a tail cannot have parts.
	tails := slices.DeleteFunc(p.tilings(span{head.end, p.Tiles}), func(t tiling) bool { return t.parts > 1 })
	return cover{head, ops.Cheapest(tails, p.tilingCost)}
}

func (p planner) cheapestCover() cover {
	c := ops.Cheapest(p.covers(), p.coverCost)
	c[0] = p.withSecondCrew(c[0])
	return c
}

// coverCost estimates the time in ns.
func (p planner) coverCost(c cover) float64 {
	if len(c) == 1 {
		return p.tilingCost(c[0])
	}
	return p.tilingCost(c[0]) + p.costs.Wgmma.TailNS + p.tilingCost(c[1])
}

func (p planner) wgmmaCover(c cover) product {
	whole := p.wgmma(c[0])
	if len(c) == 1 {
		return whole
	}
	tail := p.wgmma(c[1])
	tail.launches[0].Overlap = true
	whole.launches = append(whole.launches, tail.launches...)
	whole.roundsWeights = whole.roundsWeights || tail.roundsWeights
	whole.description += "; for the last columns " + tail.description + tail.splitNote()
	return whole
}
