package moe

import (
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// expectedGroups is the mean number of groups of that many rows, under uniform routing. An expert's load is binomial, and it
// has a further group for each multiple of rows that the load exceeds.
func (p planner) expectedGroups(rows int64) float64 {
	if p.TopK == p.Experts {
		return float64(p.Experts * tensor.CeilDiv(p.Tokens, rows))
	}
	load, each := distuv.Binomial{N: float64(p.Tokens), P: float64(p.TopK) / float64(p.Experts)}, 0.0
	if load.StdDev() > float64(rows) {
		return float64(p.Experts) * (load.Mean()/float64(rows) + 0.5) // the last group is half full
	}
	const negligible = 1e-3
	for filled, more := int64(0), 1.0; more > negligible; filled += rows {
		more = load.Survival(float64(filled))
		each += more
	}
	return float64(p.Experts) * each
}

// groupedWork is a grouped GEMM's, over that many matrices of w's shape.
func (p planner) groupedWork(g groups, l launch.Launch, w Projection, matrices int64) ops.Work {
	layout, busy := pack.Of(w.Shape), float64(g.count)
	if g.table != kernels.Null {
		busy = p.expectedGroups(g.rows())
	}
	rows, warps := float64(p.Assignments())/busy, l.Block.X/kernels.WarpLanes
	work := ops.Work{
		Decoder: string(layout.Format), ScalesPerKTile: layout.ScalesPerKTile,
		CTAs: busy * float64(l.Grid.X/g.count), SMs: p.gpu.SMs, CTAsPerSM: p.gpu.Wave(l) / p.gpu.SMs,
		DRAMBytes: p.expectedGroups(p.Tokens) * float64(matrices*layout.Bytes()),
	}
	var tiles, rowReads int64 // in a CTA
	switch params := l.Params.(type) {
	case kernels.MoeWgmmaParams:
		tiles, rowReads = 2*g.sideTiles, 1
		work.Kernel, work.Warps, work.Tiles, work.KTiles = ops.GroupedWgmma, tiles, 1, float64(layout.KTiles)
		if g.n8Tiles <= kernels.MaxSmallN8Tiles {
			work.Kernel = ops.GroupedWgmmaSmall
		}
		work.FoldsScales = layout.FoldsScales(g.n8Tiles)
		work.N8Tiles, work.Depth = max(p.expectedGroups(kernels.N8Rows)/busy, g.fewestN8Tiles()), float64(params.Pipeline.Depth)
	case kernels.MoePairsParams:
		rowReads = warps / int64(params.KSplits)
		tiles = 2 * rowReads
		work.Kernel, work.Warps, work.Tiles, work.KTiles = ops.Grouped, warps, 2, float64(layout.KTiles)/float64(params.KSplits)
		work.N8Tiles, work.Depth = float64(g.n8Tiles), mmaDepth(layout, g.n8Tiles)
	}
	work.LoadBytes = float64(layout.KTiles) * (float64(tiles*layout.TileBytes()) + float64(rowReads*2*kernels.TileK)*rows)
	work.Outputs = rows * float64(tiles*kernels.TileColumns)
	return work
}

// mmaDepth is 2 where kernels/moe/expert.cuh double-buffers.
func mmaDepth(layout pack.Layout, n8Tiles int64) float64 {
	if n8Tiles == 1 && layout.Format.Bits() < 8 && layout.ScalesPerKTile == 1 {
		return 2
	}
	return 1
}

func (p planner) downSumWork(l launch.Launch) ops.Work {
	layout, warps := pack.Of(p.Down.Shape), l.Block.X/kernels.WarpLanes
	kTiles := p.TopK * layout.KTiles
	return ops.Work{
		Kernel: ops.DownSum, Decoder: string(layout.Format), ScalesPerKTile: layout.ScalesPerKTile,
		CTAs: float64(l.Grid.Count()), SMs: p.gpu.SMs, CTAsPerSM: p.gpu.Wave(l) / p.gpu.SMs,
		Warps: warps, KTiles: float64(kTiles) / float64(warps), Tiles: 1, N8Tiles: 1, Depth: mmaDepth(layout, 1),
		LoadBytes: float64(kTiles * (layout.TileBytes() + 2*kernels.TileK)), DRAMBytes: p.expectedGroups(p.Tokens) * float64(layout.Bytes()),
		Outputs: kernels.TileColumns,
	}
}

func (p planner) sortAndSumWork() ops.Work {
	return ops.Work{Kernel: ops.Elementwise, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(p.Assignments() * p.Hidden * p.DType.Size())}
}
