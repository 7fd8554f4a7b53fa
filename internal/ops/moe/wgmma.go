package moe

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// maxMMAN8Tiles is the largest group of kernels/moe/grouped.cuh. Only kernels/moe/wgmma.cuh has larger ones.
const maxMMAN8Tiles = 2

// tunedN8Tiles sizes a group for nearly every expert's token count, so that its weights are read once.
func (p planner) tunedN8Tiles() int64 {
	const deviations, wgmmaN8Tiles = 2.5, 4
	mean := float64(p.Assignments()) / float64(p.Experts)
	load := min(int64(mean+deviations*math.Sqrt(mean)), p.Tokens)
	if !p.gpu.HasWgmma() || load <= maxMMAN8Tiles*kernels.N8Rows {
		return p.n8Tiles()
	}
	limit := int64(16)
	if p.Gate.Format == quant.FP8 {
		limit = 8 // FP8 needs two sets of accumulators
	}
	return min(tensor.CeilDiv(load, wgmmaN8Tiles*kernels.N8Rows)*wgmmaN8Tiles, limit)
}

// tunedGroups also chooses the kernel.
func (p planner) tunedGroups() groups {
	g := p.sortedGroups(p.tunedN8Tiles())
	// On mma.sync each warp loads its own activations, which with two n8 tiles outweigh 4-bit weights. And FP4's longer decoding
	// needs the wgmma kernel's many warps to hide it.
	fourBits := p.Gate.Format.Bits() == 4
	g.usesWgmma = p.gpu.HasWgmma() && (g.n8Tiles > maxMMAN8Tiles || fourBits && (g.n8Tiles > 1 || !p.Gate.Format.IsInteger()))
	return g
}

// sideTiles is the tiles of each side in a CTA on wgmma, or in a warp on mma.sync.
func (g groups) sideTiles() int64 {
	switch {
	case !g.usesWgmma:
		return 1
	case g.n8Tiles <= kernels.MaxSmallN8Tiles:
		return kernels.WarpgroupWarps
	}
	return 2 * kernels.WarpgroupWarps
}

func (p planner) wgmma(g groups, layout pack.Layout, blocksEach int64, params kernels.MoeGroupedParams) launch.Launch {
	kernel, consumers := kernels.MoeWgmma(layout.Decoder, g.n8Tiles), 2*g.sideTiles()/kernels.WarpgroupWarps
	weightBytes, rowsBytes := 2*g.sideTiles()*(layout.PackedTileBytes+layout.TileScalesBytes), g.rows()*tensor.I32.Size()
	// Size the stages so that shared memory allows as many CTAs per SM as registers do, unless that would leave SMs empty.
	gpu := p.gpu
	blocksPerSM, _ := gpu.Occupancy(gpu.Resources(kernel), launch.Config{Block: launch.Warps((1 + consumers) * kernels.WarpgroupWarps)})
	blocksPerSM = min(blocksPerSM, tensor.CeilDiv(p.busyBlocks(g, blocksEach), gpu.SMs))
	gpu.SharedBytesPerBlock = gpu.SharedBytesPerSM/blocksPerSM - gpu.ReservedSharedBytes - rowsBytes
	pipeline, config := gpu.PipelineOf(consumers, 2*g.rows()*kernels.LineBytes+weightBytes, layout.KTiles,
		consumers*launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, g.n8Tiles))
	rowsAt := config.SharedBytes
	config.Grid, config.SharedBytes = launch.Dim{X: g.count * blocksEach}, rowsAt+rowsBytes

	tilesOf := func(side kernels.Projection) kernels.TensorMap {
		return kernels.TensorMap{
			Start: side.Weights.PackedTiles, Rows: p.Experts * side.ExpertBytes / kernels.LineBytes, RowBytes: kernels.LineBytes,
			BoxRows: g.sideTiles() * layout.PackedTileBytes / kernels.LineBytes,
		}
	}
	return launch.Launch{Kernel: kernel, Config: config, Params: kernels.MoeWgmmaParams{
		LeftTiles: tilesOf(params.Left), RightTiles: tilesOf(params.Right), Problem: params, Pipeline: pipeline, RowsAt: uint32(rowsAt),
	}}
}
