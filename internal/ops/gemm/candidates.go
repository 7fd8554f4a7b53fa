package gemm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// edgeSplits reaches every path of the split-K reduction.
var edgeSplits = []split{unsplit, {1, 3, true}, {2, 1, false}, {1, 2, false}, {1, kernels.MaxClusterBlocks, true}, {2, 2, true}, {2, 3, false}}

// OtherPasses is for verify. It has every kernel that splits K, with every number of warpgroups and consumer groups, cycling
// through edgeSplits. The last pass has a tail launch.
func (p Problem) OtherPasses(gpu launch.GPU) []ops.Pass {
	return p.plannerFor(gpu).otherPasses()
}

func (p planner) otherPasses() (passes []ops.Pass) {
	splits := slices.DeleteFunc(slices.Clone(edgeSplits), func(s split) bool {
		return s.ways() > p.KTiles || p.gpu.UsableSMs(s.clusterBlocks) == 0 || s.buffer && !p.gpu.HasWgmma()
	})
	if p.suitsDirect() {
		for _, s := range splits {
			passes = append(passes, p.pass(p.splitDirect(s)))
		}
	}
	if p.wgmmaBeatsStaged() && p.directN8Tiles() == 2 {
		passes = append(passes, p.pass(p.staged()))
	}
	if p.gpu.HasWgmma() && p.rows > kernels.N8Rows {
		for i, t := range p.blockShapes() {
			passes = append(passes, p.pass(p.wgmma(p.withSplit(t, splits[i%len(splits)]))))
		}
		if main := p.blockShapes()[0]; main.tiles() < p.Tiles {
			main.end = main.tiles()
			passes = append(passes, p.pass(p.wgmmaLaunches(p.withTail(main))))
		}
	}
	return passes
}

// Candidates lists Plan's choice, then the direct kernels' splits and the maxWgmma cheapest wgmma schedules. Their descriptions
// give their estimates.
func (p Problem) Candidates(gpu launch.GPU, maxWgmma int) []ops.Pass {
	return p.plannerFor(gpu).candidates(maxWgmma)
}

func (p planner) candidates(maxWgmma int) []ops.Pass {
	all := []ops.Pass{p.pass(p.choose())}
	add := func(candidate mainLaunches, ns float64) {
		candidate.description = fmt.Sprintf("%s (%.1f µs by the model, cluster size %d)", candidate.description, ns/1e3, candidate.clusterBlocks)
		all = append(all, p.pass(candidate))
	}
	if p.suitsDirect() {
		for _, s := range p.directSplits() {
			add(p.directOver(s), p.directCost(s))
		}
	}
	if p.gpu.HasWgmma() && p.rows > kernels.N8Rows {
		schedules := p.schedules()
		slices.SortFunc(schedules, func(a, b schedule) int { return cmp.Compare(p.scheduleCost(a), p.scheduleCost(b)) })
		for _, c := range schedules[:min(len(schedules), maxWgmma)] {
			add(p.wgmmaLaunches(c), p.scheduleCost(c))
		}
	}
	return all
}
