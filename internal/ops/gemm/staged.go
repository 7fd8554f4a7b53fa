package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// With fewer stages, the copies stop while the consumers work.
	leastDepth = 3

	leastProducers, mostProducers = 4, 5
	mostBlockTiles                = 16
	mostSlabShift                 = 3

	// bankLine is the bytes that span all of shared memory's banks once.
	bankLine = 128
	// rowSkew puts the two rows that a quarter of a warp reads in different banks. Paired runs would need a
	// skew of one vector for that, but bulk copies to such addresses are far slower than the conflict is.
	rowSkew = bankLine / 2
)

// staging is how kernels/gemv/staged.cuh shares out a problem.
type staging struct {
	blocks, slabShift    int64
	producers, consumers int64 // warps
	stage                kernels.StageLayout
	// weightBytes is the part of stageBytes that has to come from memory.
	stageBytes, weightBytes int64
	depth, sharedBytes      int64
}

func (p planner) stagedKernel() kernels.Kernel { return kernels.GemvStaged(p.Decoder, p.octets()) }

func (p planner) mostStagedWarps() int64 {
	return p.gpu.Resources(p.stagedKernel()).MaxThreads / kernels.WarpLanes
}

func (p planner) crews() int64     { return p.gpu.Octets(p.rows) / p.octets() }
func (p planner) blockRows() int64 { return p.gpu.Octets(p.rows) * kernels.OctetRows }
func (p planner) rowGroups() int64 { return tensor.CeilDiv(p.rows, p.blockRows()) }

// copiesInBulk holds from Hopper on. Before it the consumers do the producers' copies, into two stages.
func (p planner) copiesInBulk() bool { return p.gpu.Arch >= launch.Hopper }

// ownWarps is the warps that so many producers take.
func (p planner) ownWarps(producers int64) int64 {
	if p.copiesInBulk() {
		return producers
	}
	return 0
}

// depths is the fewest stages that will do, and the most that are of use.
func (p planner) depths() (least, most int64) {
	if p.copiesInBulk() {
		return leastDepth, kernels.MaxRingDepth
	}
	return 2, 2
}

func (p planner) staged() product {
	s := p.chooseStaging()
	l := launch.Launch{
		Kernel: p.stagedKernel(),
		Config: launch.Config{
			Grid:  launch.Dim{X: s.blocks, Y: p.rowGroups()},
			Block: launch.Warps(p.ownWarps(s.producers) + s.consumers), SharedBytes: s.sharedBytes,
		},
		Params: kernels.GemvStagedParams{
			Problem: p.params(), Slabs: int32(tensor.CeilDiv(p.Steps, 1<<s.slabShift)), SlabShift: int32(s.slabShift),
			TilesPerBlock: int32(p.Tiles / s.blocks), LargerBlocks: int32(p.Tiles % s.blocks),
			Crews: int32(p.crews()), CrewWarps: int32(s.consumers / p.crews()),
			Ring:  kernels.RingShape{StageBytes: uint32(s.stageBytes), Depth: int32(s.depth), Producers: int32(s.producers)},
			Stage: s.stage,
		},
	}
	description := fmt.Sprintf("%d blocks of %d+%d warps, %d stages of %d along K",
		s.blocks, p.ownWarps(s.producers), s.consumers, s.depth, kernels.StepK<<s.slabShift)
	return product{launches: []launch.Launch{l}, split: unsplit, description: description}
}

// chooseStaging gives each SM one block at a time, in the fewest waves and with the longest slabs that fit.
func (p planner) chooseStaging() staging {
	mostConsumers := p.mostStagedWarps() - p.ownWarps(leastProducers)
	blockTiles := min(kernels.StagedWarpTiles*(mostConsumers/p.crews()), mostBlockTiles)
	sms := tensor.CeilDiv(p.gpu.SMs, p.rowGroups()) // that a group of rows has
	least, _ := p.depths()
	for waves := tensor.CeilDiv(p.Tiles, sms*blockTiles); ; waves++ {
		blocks := evenBlocks(p.Tiles, waves*sms)
		for slabShift := min(mostSlabShift, tensor.CeilLog2(p.Steps)); slabShift >= 0; slabShift-- {
			s := p.stagingOf(blocks, slabShift)
			// Two stages must fit in flight, so that one can land while the next is requested.
			shortEnough := s.weightBytes <= p.costs.InFlightBytes/2 || slabShift == 0
			if shortEnough && s.consumers <= mostConsumers && s.depth >= least && s.sharedBytes <= p.gpu.SharedBytesPerBlock {
				return s
			}
		}
	}
}

// evenBlocks is the fewest blocks that share the tiles with no more each than the given number of
// blocks would. Memory is the limit, not the SMs, and it is used best when all blocks end together.
func evenBlocks(tiles, blocks int64) int64 {
	return tensor.CeilDiv(tiles, tensor.CeilDiv(tiles, blocks))
}

// stagingOf has as many stages as are wanted in flight, or as fit.
func (p planner) stagingOf(blocks, slabShift int64) staging {
	tiles, slabSteps := tensor.CeilDiv(p.Tiles, blocks), int64(1)<<slabShift
	s := staging{blocks: blocks, slabShift: slabShift, consumers: p.crews() * slabSteps * tensor.CeilDiv(tiles, kernels.StagedWarpTiles)}
	s.producers = min(mostProducers, max(p.mostStagedWarps()-s.consumers, leastProducers))
	s.stage, s.stageBytes = p.layOutStage(tiles, slabSteps)
	s.weightBytes = tiles * (slabSteps*p.UnitBytes + p.recordRows(slabSteps)*p.RecordBytes)

	totalsBytes := s.consumers * launch.WarpTotalsBytes(kernels.StagedWarpTiles, p.octets())
	outsideStages := kernels.RingStart + totalsBytes
	if p.octets() == kernels.CrewOctets {
		outsideStages = kernels.RingStart // the totals take the stages' place
	}
	least, most := p.depths()
	s.depth = min(max(p.costs.InFlightBytes/s.weightBytes, least), (p.gpu.SharedBytesPerBlock-outsideStages)/s.stageBytes, most)
	s.sharedBytes = max(outsideStages+s.depth*s.stageBytes, kernels.RingStart+totalsBytes)
	return s
}

func (p planner) recordRows(slabSteps int64) int64 { return max(slabSteps>>p.RecordShift, 1) }

func (p planner) layOutStage(tiles, slabSteps int64) (stage kernels.StageLayout, bytes int64) {
	rowPitch := slabSteps*stepBytes + rowSkew
	unitsAt := tensor.RoundUp(min(p.rows, p.blockRows())*rowPitch, bankLine)

	tiles = tensor.RoundUp(tiles, kernels.StagedWarpTiles) // a warp reads all its tiles, even past the block's last
	stepPitch := tiles * p.UnitBytes
	recordsAt := unitsAt + slabSteps*stepPitch
	recordPitch := tiles*p.RecordBytes + kernels.VectorBytes // their copy may start within a vector before them

	stage = kernels.StageLayout{
		RowPitch: uint32(rowPitch), UnitsAt: uint32(unitsAt), StepPitch: uint32(stepPitch),
		RecordsAt: uint32(recordsAt), RecordPitch: uint32(recordPitch),
	}
	return stage, tensor.RoundUp(recordsAt+p.recordRows(slabSteps)*recordPitch, bankLine)
}
