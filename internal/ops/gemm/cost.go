package gemm

import (
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// tilingCost estimates the time of one gemv_wgmma launch and its split-K reduction, in ns.
func (p planner) tilingCost(t tiling) float64 {
	c := p.costs.Wgmma
	rows, n8Tiles, consumers := p.realRows(t), float64(t.n8Tiles), float64(t.consumers())
	outputs := rows * t.tiles() * kernels.TileColumns
	epilogueNS := float64(outputs*tensor.F32.Size())/c.EpilogueRate + p.clusterCost(t.split, outputs)
	if t.consumerGroups > 1 {
		epilogueNS += c.GroupReduceNS
	}
	kTiles, depth := tensor.CeilDiv(p.KTiles, t.ways()), p.depth(t)
	iterationNS := consumers*max(n8Tiles*c.MMANS, c.DequantNS+n8Tiles*c.OverlappedMMANS) + c.StallNS/consumers
	if kTiles > depth {
		iterationNS = max(iterationNS, c.RefillNS*float64(t.consumerGroups*(kTiles-depth))/float64(kTiles*(depth-t.consumerGroups)))
	}
	return p.partialsCost(t.split) + p.costs.PipelineNS(ops.Pipeline{
		CTAs: p.blocks(t) * t.ways(), SMs: p.gpu.UsableSMs(t.clusterBlocks),
		Stages:     tensor.CeilDiv(kTiles, t.consumerGroups),
		StageBytes: t.consumerGroups * (p.weightBytes(t) + rows*kTileBytes),
		StageNS:    iterationNS,
		EpilogueNS: epilogueNS,
		DRAMBytes:  p.Bytes() / p.Tiles * (t.end - t.first),
	})
}
