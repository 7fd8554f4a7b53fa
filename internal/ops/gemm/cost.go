package gemm

import (
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// tilingCost estimates the time in ns.
func (p planner) tilingCost(t tiling) float64 {
	c := p.costs.Wgmma
	rows, octets, consumers := p.realRows(t), float64(t.octets), float64(t.consumers())
	outputs := rows * t.tiles() * kernels.TileColumns
	endNS := float64(outputs*tensor.F32.Size())/c.EpilogueRate + p.clusterCost(t.split, outputs)
	if t.crews > 1 {
		endNS += c.GroupReduceNS
	}
	steps, depth := tensor.CeilDiv(p.Steps, t.ways()), p.depth(t)
	turnNS := consumers*max(octets*c.MMANS, c.DequantNS+octets*c.OverlappedMMANS) + c.StallNS/consumers
	if steps > depth {
		turnNS = max(turnNS, c.RefillNS*float64(t.crews*(steps-depth))/float64(steps*(depth-t.crews)))
	}
	return p.partialsCost(t.split) + p.costs.PipelineNS(ops.Pipeline{
		CTAs: p.blocks(t) * t.ways(), SMs: p.gpu.UsableSMs(t.clusterBlocks),
		Stages:     tensor.CeilDiv(steps, t.crews),
		StageBytes: t.crews * (p.weightBytes(t) + rows*stepBytes),
		StageNS:    turnNS,
		EpilogueNS: endNS,
		DRAMBytes:  p.Bytes() / p.Tiles * (t.end - t.first),
	})
}
