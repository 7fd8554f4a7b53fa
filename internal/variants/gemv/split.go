package gemv

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const (
	warpTiles = 2
	// Memory is fastest with about this much in flight on each SM. Less leaves it idle, and with much
	// more, some SMs fall far behind the others.
	inFlightBytes = 72 << 10
	stageBytes    = 20 << 10
	// kMaxDepth and kRingStart of kernels/gemv/ring.cuh.
	deepest, ringStartBytes = 4, 128
	// Up to this many rows, activations are too small for their traffic to matter.
	fewRows = 4
)

// split is how the tuned kernel shares out a problem. It follows from a rule and not from a trial,
// because the order of the sums, and so the output's bits, depend on it.
type split struct {
	packing
	octets, blocks       int64
	producers, consumers int64 // warps
	depth, stageBytes    int64
	sharedBytes          int64
	staggered            bool
}

func (s split) String() string {
	return fmt.Sprintf("%d blocks of %d+%d warps, %d stages of %d along K", s.blocks, s.producers, s.consumers, s.depth, s.slabSteps*stepK)
}

// maxWarps is kMaxWarps of kernels/gemv/tuned.cuh.
func maxWarps(octets int64, arch int) int64 {
	switch {
	case octets == 4:
		return 12
	case arch == variants.Hopper:
		return 24
	}
	return 16
}

// evenBlocks is the fewest blocks that share the tiles with no more each than the given number of
// blocks would. Memory is the limit, not the SMs, and it is used best when all blocks end together.
func evenBlocks(tiles, blocks int64) int64 {
	return tensor.CeilDiv(tiles, tensor.CeilDiv(tiles, blocks))
}

// chooseSplit takes the longest stages that fit. sharedBytesEach is the room of each of so many blocks on an SM.
func (s shape) chooseSplit(gpu result.Device, sharedBytesEach func(blocks int64) int64) split {
	octets, allTiles := variants.Octets(s.batch), tensor.CeilDiv(s.n, tileColumns)
	sms, warps := int64(gpu.Processors), maxWarps(octets, gpu.KernelArch)
	rows, mostConsumers := min(s.batch, 8*octets), warps-4
	// Two small blocks on an SM hide each other's start and end, but both must read the activations.
	together := int64(1)
	if perSM := tensor.CeilDiv(allTiles, sms); rows <= fewRows && perSM > 4 && perSM <= 8 {
		together = 2
	}
	for waves := tensor.CeilDiv(allTiles, sms*mostConsumers); ; waves++ {
		blocks := evenBlocks(allTiles, waves*together*sms)
		tiles := tensor.CeilDiv(allTiles, blocks)
		longest := int64(8)
		if tiles == 1 {
			longest = 16
		}
		for slabSteps := min(longest, 1<<ceilLog2(tensor.CeilDiv(s.k, stepK))); slabSteps > 0; slabSteps /= 2 {
			c := split{packing: s.packing(slabSteps), octets: octets, blocks: blocks, staggered: rows > fewRows}
			c.consumers = slabSteps * tensor.CeilDiv(tiles, warpTiles)
			c.producers = min(1+rows, 5, warps-c.consumers)
			c.stageBytes = tensor.RoundUp(rows*(slabSteps*stepBytes+64), 128) + tensor.RoundUp(tensor.RoundUp(tiles, warpTiles)*c.slabBytes, 128)
			others, weightBytes := ringStartBytes+c.consumers*variants.WarpTotalsBytes(warpTiles, octets), together*tiles*c.slabBytes
			c.depth = min(deepest+1-together, max(inFlightBytes/weightBytes, 3), (sharedBytesEach(together)-others)/c.stageBytes)
			c.sharedBytes = others + c.depth*c.stageBytes
			if together*c.consumers <= mostConsumers && c.depth >= 3 && (weightBytes <= stageBytes || slabSteps == 1) {
				return c
			}
		}
	}
}
