package moe

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// reading fills in what a launch's Work has from its weights: that many matrices of the layout.
func (p planner) reading(w ops.Work, layout pack.Layout, matrices int64, o outcome) ops.Work {
	w.Decoder, w.ScalesPerKTile, w.PairsRuns, w.SMs = layout.DequantKey(), layout.ScalesPerKTile, layout.PairsRuns(), p.gpu.SMs
	bytes := float64(matrices * layout.Bytes())
	w.DRAMBytes, w.RereadBytes = o.experts*bytes, max(o.busy-o.experts, 0)*bytes
	return w
}

// groupedWork is moe_grouped's or moe_wgmma's, over that many matrices of w's shape.
func (p planner) groupedWork(g groups, l launch.Launch, w Projection, matrices int64) []ops.Work {
	layout, warps, ctasPerSM := pack.Of(w.Shape), l.Block.X/kernels.WarpLanes, p.gpu.Wave(l)/p.gpu.SMs
	return p.overOutcomes(g, func(o outcome) ops.Work {
		work := p.reading(ops.Work{CTAs: o.busy * float64(l.Grid.X/g.count), CTAsPerSM: ctasPerSM}, layout, matrices, o)
		var tiles, rowReads int64 // in a CTA
		switch params := l.Params.(type) {
		case kernels.MoeWgmmaParams:
			tiles, rowReads = 2*g.sideTiles, 1
			work.Kernel, work.Warps, work.Tiles, work.KTiles = ops.GroupedWgmma, tiles, 1, float64(layout.KTiles)
			work.FoldsScales = layout.FoldsScales(g.n8Tiles)
			work.N8Tiles, work.Depth = o.n8Tiles(1), float64(params.Pipeline.Depth)
		case kernels.MoePairsParams:
			rowReads = warps / int64(params.KSplits)
			tiles = 2 * rowReads
			work.Kernel, work.Warps, work.Tiles, work.KTiles = ops.Grouped, warps, 2, float64(layout.KTiles)/float64(params.KSplits)
			work.FoldsScales = layout.FoldsScalesOnMMA(p.gpu)
			work.N8Tiles, work.Depth = float64(g.n8Tiles), mmaDepth(layout, g.n8Tiles)
		}
		rows := float64(p.Assignments()) / o.busy
		work.LoadBytes = float64(layout.KTiles) * (float64(tiles*layout.TileBytes()) + float64(rowReads*2*kernels.TileK)*rows)
		work.Outputs = rows * float64(tiles*kernels.TileColumns)
		return work
	})
}

// mmaDepth is 2 where kernels/moe/expert.cuh double-buffers.
func mmaDepth(layout pack.Layout, n8Tiles int64) float64 {
	if n8Tiles == 1 && layout.Format.Bits() < 8 && layout.ScalesPerKTile == 1 {
		return 2
	}
	return 1
}

// persistentWork counts each output tile as a CTA. MMA sizes are multiples of step. The schedule is static, so the slowest CTA
// has larger groups than the mean, the more so the fewer it has.
func (p planner) persistentWork(g groups, gemm groupedGEMM, o outcome, step, depth, activationBytes int64) ops.Work {
	layout, tiles, ctas := gemm.layout, 2*g.sideTiles, o.busy*float64(gemm.blocksEach)
	waves := math.Ceil(ctas / float64(p.gpu.SMs))
	if !g.largestFirst {
		waves = math.Sqrt(waves)
	}
	slowest := func(mean, largest float64) float64 { return mean + max(largest-mean, 0)/waves }
	largest := min(o.largestLoad(), float64(g.rows()))
	rows := slowest(float64(p.Assignments())/o.busy, largest)
	// Sorted by size, the last wave may have only the few rows that overflowed their experts' first groups.
	var tailN8Tiles float64
	if g.largestFirst && (o.busy-o.experts)*float64(gemm.blocksEach) >= math.Mod(ctas, float64(p.gpu.SMs)) {
		tailN8Tiles = kernels.MaxExactN8Tiles
	}
	return p.reading(ops.Work{
		TailN8Tiles: tailN8Tiles, CTAs: ctas, CTAsPerSM: 1, Warps: g.sideTiles, Tiles: 2, KTiles: float64(layout.KTiles), Depth: float64(depth),
		N8Tiles:   slowest(o.n8Tiles(step), float64(tensor.RoundUp(int64(largest+kernels.N8Rows-1)/kernels.N8Rows, step))),
		LoadBytes: float64(layout.KTiles) * (float64(tiles*layout.TileBytes()) + rows*float64(activationBytes*kernels.TileK)),
		Outputs:   rows * float64(tiles*kernels.TileColumns),
	}, layout, gemm.matrices, o)
}

func (p planner) downSumWork(each groups, l launch.Launch) []ops.Work {
	layout, warps := pack.Of(p.Down.Shape), l.Block.X/kernels.WarpLanes
	kTiles := p.TopK * layout.KTiles
	work := ops.Work{
		Kernel: ops.DownSum, FoldsScales: layout.FoldsScalesOnMMA(p.gpu), CTAs: float64(l.Grid.Count()), CTAsPerSM: p.gpu.Wave(l) / p.gpu.SMs,
		Warps: warps, KTiles: float64(kTiles) / float64(warps), Tiles: 1, N8Tiles: 1, Depth: mmaDepth(layout, 1),
		LoadBytes: float64(kTiles * (layout.TileBytes() + 2*kernels.TileK)), Outputs: kernels.TileColumns,
	}
	return p.overOutcomes(each, func(o outcome) ops.Work { return p.reading(work, layout, 1, o) })
}

func (p planner) sortAndSumWork(g groups) []ops.Work {
	work := []ops.Work{{Kernel: ops.Elementwise, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(p.Assignments() * p.Hidden * p.DType.Size())}}
	if p.sortsInSlices(g) {
		work = append(work, ops.Work{Kernel: ops.SlicedSort, CTAs: 1, SMs: 1, CTAsPerSM: 1})
	}
	return work
}
