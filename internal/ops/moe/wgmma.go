package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// groupN8Tiles lists the group sizes of kernels/moe/grouped.cuh and wgmma.cuh.
var groupN8Tiles = []int64{1, 2, 4}

// hasWgmmaFor reports whether the weights have that instance of moe_wgmma.
func (p planner) hasWgmmaFor(n8Tiles int64) bool {
	exists := func(w Projection) bool {
		_, err := kernels.MoeWgmma(w.Kernel().Decoder, n8Tiles).Find()
		return err == nil
	}
	return p.gpu.HasWgmma() && exists(p.Gate) && exists(p.Down)
}

// onWgmma is the groups on moe_wgmma, which has a warpgroup for each side.
func (g groups) onWgmma() groups {
	g.usesWgmma, g.sideTiles = true, kernels.WarpgroupWarps
	return g
}

// tilesMap spans every expert's packed tiles, in boxes of one side of a CTA.
func (p planner) tilesMap(g groups, layout pack.Layout, side kernels.Projection) kernels.TensorMap {
	return kernels.TensorMap{
		Start: side.Weights.PackedTiles, Rows: p.Experts * side.ExpertBytes / kernels.LineBytes, RowBytes: kernels.LineBytes,
		BoxRows: g.sideTiles * layout.PackedTileBytes / kernels.LineBytes,
	}
}

func (p planner) wgmma(g groups, layout pack.Layout, blocksEach int64, params kernels.MoeGroupedParams) launch.Launch {
	kernel, consumers := kernels.MoeWgmma(layout.Decoder, g.n8Tiles), 2*g.sideTiles/kernels.WarpgroupWarps
	weightBytes, rowsBytes := 2*g.sideTiles*layout.TileBytes(), g.rows()*tensor.I32.Size()
	// Size the stages so that shared memory allows as many CTAs per SM as registers do, unless that would leave SMs empty.
	gpu := p.gpu
	blocksPerSM, _ := gpu.Occupancy(gpu.Resources(kernel), launch.Config{Block: launch.Warps((1 + consumers) * kernels.WarpgroupWarps)})
	blocksPerSM = min(blocksPerSM, tensor.CeilDiv(p.busyBlocks(g, blocksEach), gpu.SMs))
	gpu.SharedBytesPerBlock = gpu.SharedBytesPerSM/blocksPerSM - gpu.ReservedSharedBytes - rowsBytes
	pipeline, config := gpu.PipelineOf(consumers, 2*g.rows()*kernels.LineBytes+weightBytes, layout.KTiles,
		consumers*launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, g.n8Tiles))
	rowsAt := config.SharedBytes
	config.Grid, config.SharedBytes = launch.Dim{X: g.count * blocksEach}, rowsAt+rowsBytes

	return launch.Launch{Kernel: kernel, Config: config, Params: kernels.MoeWgmmaParams{
		LeftTiles: p.tilesMap(g, layout, params.Left), RightTiles: p.tilesMap(g, layout, params.Right),
		Problem: params, Pipeline: pipeline, RowsAt: uint32(rowsAt),
	}}
}
