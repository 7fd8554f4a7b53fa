package gemm

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/kernels"
)

// Candidates lists the kernels, tiles and splits that the cost model chooses among.
func (p Problem) Candidates(gpu launch.GPU) []ops.Candidate {
	plan := p.plannerFor(gpu)
	all := plan.unsplitMMA()
	for _, s := range plan.directSplits() {
		all = append(all, plan.splitDirect(s))
	}
	for _, t := range plan.tilings8() {
		all = append(all, plan.wgmma8(t))
	}
	if plan.suitsWgmma() {
		plan = plan.withTMA()
		for _, c := range plan.schedules() {
			all = append(all, plan.scheduled(c))
		}
	}
	return all
}

// unsplitMMA lists the mma.sync kernels that do not split K over CTAs.
func (p planner) unsplitMMA() (all []ops.Candidate) {
	for _, tiles := range p.directTiles() {
		all = append(all, p.direct(tiles))
	}
	if p.suitsStaged() {
		all = append(all, p.staged())
	}
	return all
}

// candidate adds the launches around the GEMM. The gather is left out of its Work, as every candidate has it.
// gates says that the GEMM can do Gated in its epilogue.
func (p planner) candidate(name string, s split, gates bool, gemm func() mainLaunches, work ...ops.Work) ops.Candidate {
	if p.paddedK != p.K {
		work = append(work, ops.Work{Kernel: ops.Elementwise, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(2 * p.Rows * p.K)})
	}
	if p.ActQuant != quant.ActNone {
		work = append(work, p.quantiserWork(p.DType.Size()))
	}
	if s.clusters > 1 {
		work = append(work, p.partialsWork(s))
	}
	if !gates {
		work = append(work, p.gateWork()...)
	}
	return ops.Candidate{Name: name, Work: work, Pass: func() ops.Pass { return p.pass(gemm(), gates) }}
}

// work fills in what a launch's Work has from the weights and from its split, for CTAs with that many outputs.
func (p planner) work(w ops.Work, s split) ops.Work {
	w.Decoder, w.ScalesPerKTile, w.PairsRuns = p.DequantKey(), p.ScalesPerKTile, p.PairsRuns()
	w.SMs, w.ClusterCTAs, w.Pulls = p.gpu.UsableSMs(s.clusterBlocks), s.clusterBlocks, s.clusterBlocks > 1 && !s.buffer
	return w
}

// edgeSplits reaches every path of the split-K reduction.
var edgeSplits = []split{unsplit, {1, 3, true}, {2, 1, false}, {1, 2, false}, {1, kernels.MaxClusterBlocks, true}, {2, 2, true}, {2, 3, false}}

// OtherPasses is for verify. It has every kernel that suits the rows, with every number of warpgroups and consumer groups,
// cycling through edgeSplits. The last pass has a tail launch.
func (p Problem) OtherPasses(gpu launch.GPU) (passes []ops.Pass) {
	plan := p.plannerFor(gpu)
	splits := slices.DeleteFunc(slices.Clone(edgeSplits), func(s split) bool {
		return s.ways() > p.KTiles || gpu.UsableSMs(s.clusterBlocks) == 0 || s.buffer && !gpu.HasWgmma()
	})
	if shapes := plan.blockShapes8(); len(shapes) > 0 {
		return plan.otherPasses8(shapes, splits)
	}
	all := plan.unsplitMMA()
	if plan.suitsDirect() {
		for _, s := range splits {
			all = append(all, plan.splitDirect(s))
		}
	}
	if plan.suitsWgmma() {
		plan = plan.withTMA()
		for i, t := range plan.blockShapes() {
			all = append(all, plan.scheduled(schedule{plan.withSplit(t, splits[i%len(splits)])}))
		}
		if main := plan.blockShapes()[0]; main.tiles() < p.Tiles {
			main.end = main.tiles()
			all = append(all, plan.scheduled(schedule{main, plan.tails(main)[0]}))
		}
	}
	for _, c := range all {
		passes = append(passes, c.Pass())
	}
	return passes
}

// otherPasses8 is OtherPasses for 8-bit activations. In turn, a shape is plain, splits K, or does so in two consumer groups too.
// One that cannot split over CTAs also gets two groups. A persistent one gets few SMs, so that even a small case gives a CTA
// several tiles, and if it can, a halved tail.
func (p planner) otherPasses8(shapes []tiling8, splits []split) (passes []ops.Pass) {
	for i, t := range shapes {
		if i%3 > 0 && t.canSplit() {
			t = p.withSplit8(t, splits[i/2%len(splits)])
			if grouped, suits := p.withTwoGroups(t); suits && (i%3 == 2 || !t.reduces()) {
				t = grouped
			}
			passes = append(passes, p.pass8(t))
			continue
		}
		if grouped, suits := p.withTwoGroups(t); suits && !t.canSplit() {
			passes = append(passes, p.pass8(grouped))
		}
		few := p
		few.gpu.SMs = 3
		if halved, suits := few.withHalvedTail(t); suits {
			t = halved
		}
		passes = append(passes, few.pass8(t))
	}
	return passes
}
