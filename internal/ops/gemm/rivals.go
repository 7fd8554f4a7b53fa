package gemm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// edgeSplits has each way in which sums meet.
var edgeSplits = []split{unsplit, {1, 3, true}, {2, 1, false}, {1, 2, false}, {1, kernels.MaxClusterBlocks, true}, {2, 2, true}, {2, 3, false}}

// OtherPasses is for verify. It has every kernel that splits K, with every number of warpgroups and crews, and the edgeSplits by turns.
// The last has a tail.
func (p Problem) OtherPasses(gpu launch.GPU) []ops.Pass {
	return p.plannerFor(gpu).otherPasses()
}

func (p planner) otherPasses() (passes []ops.Pass) {
	splits := slices.DeleteFunc(slices.Clone(edgeSplits), func(s split) bool {
		return s.ways() > p.Steps || p.gpu.UsableSMs(s.clusterBlocks) == 0 || s.inbox && !p.gpu.HasWgmma()
	})
	if p.suitsDirect() {
		for _, s := range splits {
			passes = append(passes, p.pass(p.splitDirect(s)))
		}
	}
	if p.wgmmaBeatsStaged() && p.directOctets() == 2 {
		passes = append(passes, p.pass(p.staged()))
	}
	if p.gpu.HasWgmma() && p.rows > kernels.OctetRows {
		for i, t := range p.blockShapes() {
			passes = append(passes, p.pass(p.wgmma(p.withSplit(t, splits[i%len(splits)]))))
		}
		if head := p.blockShapes()[0]; head.tiles() < p.Tiles {
			head.end = head.tiles()
			passes = append(passes, p.pass(p.wgmmaCover(p.withTail(head))))
		}
	}
	return passes
}

// Rivals has Plan's choice, and then the candidates that the cost model ranks next, of which up to so many on wgmma.
// Their descriptions give their estimates.
func (p Problem) Rivals(gpu launch.GPU, mostWgmma int) []ops.Pass {
	return p.plannerFor(gpu).rivals(mostWgmma)
}

func (p planner) rivals(mostWgmma int) []ops.Pass {
	all := []ops.Pass{p.pass(p.choose())}
	add := func(rival product, ns float64) {
		rival.description = fmt.Sprintf("%s (%.1f µs by the model, %d to a cluster)", rival.description, ns/1e3, rival.clusterBlocks)
		all = append(all, p.pass(rival))
	}
	if p.suitsDirect() {
		for _, s := range p.directSplits() {
			add(p.directOver(s), p.directCost(s))
		}
	}
	if p.gpu.HasWgmma() && p.rows > kernels.OctetRows {
		covers := p.covers()
		slices.SortFunc(covers, func(a, b cover) int { return cmp.Compare(p.coverCost(a), p.coverCost(b)) })
		for _, c := range covers[:min(len(covers), mostWgmma)] {
			add(p.wgmmaCover(c), p.coverCost(c))
		}
	}
	return all
}
