package gemv

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const (
	warpTiles = 2
	// Memory is fastest with about this much in flight on each SM. Less leaves it idle, and with much
	// more, some SMs fall far behind the others.
	inFlightBytes = 72 << 10
	stageBytes    = inFlightBytes / 2
	// kMaxDepth and kRingStart of kernels/gemv/ring.cuh.
	deepest, ringStartBytes = 4, 128
)

// staging is how kernels/gemv/staged.cuh shares out a problem.
type staging struct {
	packing
	octets, blocks       int64
	producers, consumers int64 // warps
	depth, stageBytes    int64
	sharedBytes          int64
}

// maxStagedWarps is kMaxStagedWarps of kernels/gemv/staged.cuh.
func maxStagedWarps(octets int64, arch int) int64 {
	warps := int64(16)
	if octets == 4 {
		warps = 8
	}
	if arch == variants.Hopper {
		warps += 4
	}
	return warps
}

// evenBlocks is the fewest blocks that share the tiles with no more each than the given number of
// blocks would. Memory is the limit, not the SMs, and it is used best when all blocks end together.
func evenBlocks(tiles, blocks int64) int64 {
	return tensor.CeilDiv(tiles, tensor.CeilDiv(tiles, blocks))
}

// chooseStaging gives each SM one block at a time, with the longest stages that fit its shared memory.
func (s shape) chooseStaging(gpu result.Device, sharedBytes int64) staging {
	octets := variants.Octets(s.batch)
	sms, warps := int64(gpu.Processors), maxStagedWarps(octets, gpu.KernelArch)
	rows, mostConsumers := min(s.batch, 8*octets), warps-4
	for waves := tensor.CeilDiv(s.tiles(), sms*min(warpTiles*mostConsumers, 16)); ; waves++ {
		blocks := evenBlocks(s.tiles(), waves*sms)
		tiles := tensor.CeilDiv(s.tiles(), blocks)
		for slabSteps := min(8, int64(1)<<ceilLog2(s.steps())); slabSteps > 0; slabSteps /= 2 {
			c := staging{packing: s.stagedPacking(slabSteps), octets: octets, blocks: blocks}
			c.consumers = slabSteps * tensor.CeilDiv(tiles, warpTiles)
			c.producers = min(5, warps-c.consumers)
			c.stageBytes = tensor.RoundUp(rows*(slabSteps*stepBytes+64), 128) + tensor.RoundUp(tensor.RoundUp(tiles, warpTiles)*c.slabBytes, 128)
			others, weightBytes := ringStartBytes+c.consumers*variants.WarpTotalsBytes(warpTiles, octets), tiles*c.slabBytes
			c.depth = min(deepest, max(inFlightBytes/weightBytes, 3), (sharedBytes-others)/c.stageBytes)
			c.sharedBytes = others + c.depth*c.stageBytes
			if c.consumers <= mostConsumers && c.depth >= 3 && (weightBytes <= stageBytes || slabSteps == 1) {
				return c
			}
		}
	}
}

func (p *problem) staged(gpu *device.GPU) tunedLaunch {
	s := p.chooseStaging(gpu.Info(), gpu.SharedBytes())
	return tunedLaunch{
		Launch: device.Launch{
			Kernel:      p.kernel("staged", s.format, s.octets),
			Grid:        cuda.Dim{X: s.blocks, Y: tensor.CeilDiv(p.batch, 8*s.octets)},
			Threads:     32 * (s.producers + s.consumers),
			SharedBytes: int(s.sharedBytes),
		},
		layout:   s.packing,
		moreArgs: []any{s.tiles / s.blocks, s.tiles % s.blocks, s.stageBytes, s.depth, s.producers},
		config:   fmt.Sprintf("%d blocks of %d+%d warps, %d stages of %d along K", s.blocks, s.producers, s.consumers, s.depth, s.slabSteps*stepK),
	}
}
