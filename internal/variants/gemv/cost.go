package gemv

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The cost of a wgmma block, in ns. The last two are estimates, and the others are fitted to an H100's times.
const (
	// A warpgroup's step takes the tensor cores octetNS for each octet of rows. Its decoding overlaps with that only
	// in part, and so with few octets it takes decodeNS, and overlappedOctetNS for each.
	octetNS, decodeNS, overlappedOctetNS = 19.5, 117, 12
	// waitsNS is what a lone warpgroup spends on neither. More of them fill it.
	waitsNS = 87
	// tableBytesPerNS is how fast a block's sums pass through shared memory to the output.
	tableBytesPerNS = 300
	// refillNS passes from a stage's release until it is full again, while memory is busy.
	refillNS = 1700
	// crewsNS goes on adding up the crews' sums.
	crewsNS = 150
)

// tilingCost estimates the time in ns.
func (p planner) tilingCost(t tiling) float64 {
	rows, octets, consumers := p.realRows(t), float64(t.octets), float64(t.consumers())
	outputs := rows * t.tiles() * kernels.TileColumns
	endNS := float64(outputs*tensor.F32.Size())/tableBytesPerNS + t.clusterCost(outputs)
	if t.crews > 1 {
		endNS += crewsNS
	}
	steps, depth := tensor.CeilDiv(p.Steps, t.ways()), p.depth(t)
	turnNS := consumers*max(octets*octetNS, decodeNS+octets*overlappedOctetNS) + waitsNS/consumers
	if steps > depth {
		turnNS = max(turnNS, refillNS*float64(t.crews*(steps-depth))/float64(steps*(depth-t.crews)))
	}
	return p.partialsCost(t.split) + launch.Pipeline{
		Blocks: p.blocks(t) * t.ways(), SMs: p.gpu.UsableSMs(t.clusterBlocks),
		Stages:      tensor.CeilDiv(steps, t.crews),
		StageBytes:  t.crews * (p.weightBytes(t) + rows*stepBytes),
		StageNS:     turnNS,
		EndNS:       endNS,
		MemoryBytes: p.Bytes() / p.Tiles * (t.end - t.first),
	}.NS()
}
