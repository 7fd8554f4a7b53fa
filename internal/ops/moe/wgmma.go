package moe

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// mostMMAOctets is the largest group of kernels/moe/grouped.cuh. Only kernels/moe/wgmma.cuh has larger ones.
const mostMMAOctets = 2

// tunedOctets makes a group large enough for nearly every expert's load, so that its weights are read once.
func (p planner) tunedOctets() int64 {
	const deviations, wgmmaOctets = 2.5, 4
	mean := float64(p.Assignments()) / float64(p.Experts)
	load := min(int64(mean+deviations*math.Sqrt(mean)), p.Tokens)
	if !p.gpu.HasWgmma() || load <= mostMMAOctets*kernels.OctetRows {
		return p.octets()
	}
	most := int64(16)
	if p.Gate.Format == quant.FP8 {
		most = 8 // it needs two sets of sums
	}
	return min(tensor.CeilDiv(load, wgmmaOctets*kernels.OctetRows)*wgmmaOctets, most)
}

// tunedGroups also chooses the kernel.
func (p planner) tunedGroups() groups {
	g := p.sortedGroups(p.tunedOctets())
	// mma.sync has each warp fetch its own rows, which with a second octet outweigh weights of four bits. And FP4's
	// longer decoding needs wgmma's many warps.
	fourBits := p.Gate.Format.Bits() == 4
	g.usesWgmma = p.gpu.HasWgmma() && (g.octets > mostMMAOctets || fourBits && (g.octets > 1 || !p.Gate.Format.IsInteger()))
	return g
}

// sideTiles is the tiles that a block takes of each side, or without wgmma a warp.
func (g groups) sideTiles() int64 {
	switch {
	case !g.usesWgmma:
		return 1
	case g.octets <= kernels.MostSmallOctets:
		return kernels.WarpgroupWarps
	}
	return 2 * kernels.WarpgroupWarps
}

func (p planner) wgmma(g groups, layout pack.Layout, blocksEach int64, params kernels.MoeGroupedParams) launch.Launch {
	kernel, consumers := kernels.MoeWgmma(layout.Decoder, g.octets), 2*g.sideTiles()/kernels.WarpgroupWarps
	weightBytes, rowsBytes := 2*g.sideTiles()*(layout.UnitBytes+layout.RecordBytes), g.rows()*tensor.I32.Size()
	// The stages leave room for as many blocks as the registers do, unless those would leave other SMs with none.
	gpu := p.gpu
	blocksPerSM, _ := gpu.Occupancy(gpu.Resources(kernel), launch.Config{Block: launch.Warps((1 + consumers) * kernels.WarpgroupWarps)})
	blocksPerSM = min(blocksPerSM, tensor.CeilDiv(p.busyBlocks(g, blocksEach), gpu.SMs))
	gpu.SharedBytesPerBlock = gpu.SharedBytesPerSM/blocksPerSM - gpu.ReservedSharedBytes - rowsBytes
	pipeline, config := gpu.PipelineOf(consumers, 2*g.rows()*kernels.LineBytes+weightBytes, layout.Steps,
		consumers*launch.WarpTotalsBytes(kernels.WarpgroupWarps, g.octets))
	rowsAt := config.SharedBytes
	config.Grid, config.SharedBytes = launch.Dim{X: g.count * blocksEach}, rowsAt+rowsBytes

	unitsOf := func(side kernels.Projection) kernels.TensorMap {
		return kernels.TensorMap{
			Start: side.Weights.Units, Rows: p.Experts * side.ExpertBytes / kernels.LineBytes, RowBytes: kernels.LineBytes,
			BoxRows: g.sideTiles() * layout.UnitBytes / kernels.LineBytes,
		}
	}
	return launch.Launch{Kernel: kernel, Config: config, Params: kernels.MoeWgmmaParams{
		LeftUnits: unitsOf(params.Left), RightUnits: unitsOf(params.Right), Product: params, Pipeline: pipeline, RowsAt: uint32(rowsAt),
	}}
}
