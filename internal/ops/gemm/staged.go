package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// With fewer stages, the loads stall while the consumers compute.
	minDepth = 3

	minProducers, maxProducers = 4, 5
	maxBlockTiles              = 16
	maxStageShift              = 3

	// bankLine is the bytes that span all of shared memory's banks once.
	bankLine = 128
	// rowSkew pads rows, so that the two that a quarter warp reads are in different banks. Paired runs would need a skew of 16
	// bytes for that, but TMA copies to such addresses cost far more than the bank conflict.
	rowSkew = bankLine / 2
)

// staging is a configuration of kernels/gemv/staged.cuh.
type staging struct {
	blocks, stageShift   int64
	producers, consumers int64 // warps
	stage                kernels.StageLayout
	// weightBytes is the part of stageBytes that comes from DRAM.
	stageBytes, weightBytes int64
	depth, sharedBytes      int64
}

func (p planner) stagedKernel() kernels.Kernel { return kernels.GemvStaged(p.Decoder, p.n8Tiles()) }

func (p planner) maxStagedWarps() int64 {
	return p.gpu.Resources(p.stagedKernel()).MaxThreads / kernels.WarpLanes
}

func (p planner) n8Tiles() int64        { return launch.N8Tiles(p.Rows) }
func (p planner) consumerGroups() int64 { return p.gpu.N8Tiles(p.Rows) / p.n8Tiles() }
func (p planner) blockRows() int64      { return p.gpu.N8Tiles(p.Rows) * kernels.N8Rows }
func (p planner) rowGroups() int64      { return tensor.CeilDiv(p.Rows, p.blockRows()) }

// hasTMA holds from Hopper on. Earlier GPUs have no producer warps, and double-buffer.
func (p planner) hasTMA() bool { return p.gpu.Arch >= launch.Hopper }

// producerWarps is the warps that the producers add to a CTA.
func (p planner) producerWarps(producers int64) int64 {
	if p.hasTMA() {
		return producers
	}
	return 0
}

// depths is the range of useful stage counts.
func (p planner) depths() (minStages, maxStages int64) {
	if p.hasTMA() {
		return minDepth, kernels.MaxStagedDepth
	}
	return 2, 2
}

// suitsStaged holds up to 16 rows beside wgmma, and elsewhere above 8.
func (p planner) suitsStaged() bool {
	if p.gpu.HasWgmma() {
		return p.n8Tiles() <= 2
	}
	return p.n8Tiles() >= 2
}

func (p planner) staged() ops.Candidate {
	s := p.chooseStaging()
	kIters, rows := float64(tensor.CeilDiv(p.KTiles, 1<<s.stageShift)), min(p.Rows, p.blockRows())
	hasWholePairs := p.Tiles%(2*s.blocks) == 0
	return p.candidate("staged", unsplit, hasWholePairs, func() mainLaunches { return p.stagedLaunch(s) }, p.work(ops.Work{
		Kernel: ops.Staged, FoldsScales: p.FoldsScalesOnMMA(p.gpu), CTAs: float64(s.blocks * p.rowGroups()), CTAsPerSM: 1,
		Warps: s.consumers, KTiles: kIters, Tiles: kernels.StagedWarpTiles, N8Tiles: float64(p.n8Tiles()), Depth: float64(s.depth),
		LoadBytes: kIters*float64(s.weightBytes) + float64(p.KTiles*rows*kTileBytes), DRAMBytes: float64(p.Bytes()),
		Outputs: float64(rows * tensor.CeilDiv(p.Tiles, s.blocks) * kernels.TileColumns),
	}, unsplit))
}

func (p planner) stagedLaunch(s staging) mainLaunches {
	l := launch.Launch{
		Kernel: p.stagedKernel(),
		Config: launch.Config{
			Grid:  launch.Dim{X: s.blocks, Y: p.rowGroups()},
			Block: launch.Warps(p.producerWarps(s.producers) + s.consumers), SharedBytes: s.sharedBytes,
		},
		Params: kernels.GemvStagedParams{
			Problem: p.params(), KIters: int32(tensor.CeilDiv(p.KTiles, 1<<s.stageShift)), StageShift: int32(s.stageShift),
			TilesPerBlock: int32(p.Tiles / s.blocks), LargerBlocks: int32(p.Tiles % s.blocks),
			ConsumerGroups: int32(p.consumerGroups()), GroupWarps: int32(s.consumers / p.consumerGroups()),
			Pipeline: kernels.PipelineShape{StageBytes: uint32(s.stageBytes), Depth: int32(s.depth)}, Producers: int32(s.producers),
			Stage: s.stage,
		},
	}
	description := fmt.Sprintf("%d blocks of %d+%d warps, %d stages of %d along K",
		s.blocks, p.producerWarps(s.producers), s.consumers, s.depth, kernels.TileK<<s.stageShift)
	return mainLaunches{launches: []launch.Launch{l}, split: unsplit, description: description}
}

// chooseStaging runs one CTA per SM, in the fewest waves and with the most K tiles per stage that fit.
func (p planner) chooseStaging() staging {
	maxConsumers := p.maxStagedWarps() - p.producerWarps(minProducers)
	blockTiles := min(kernels.StagedWarpTiles*(maxConsumers/p.consumerGroups()), maxBlockTiles)
	sms := tensor.CeilDiv(p.gpu.SMs, p.rowGroups()) // for each tile of rows
	minStages, _ := p.depths()
	for waves := tensor.CeilDiv(p.Tiles, sms*blockTiles); ; waves++ {
		blocks := evenBlocks(p.Tiles, waves*sms)
		for stageShift := min(maxStageShift, tensor.CeilLog2(p.KTiles)); stageShift >= 0; stageShift-- {
			s := p.stagingOf(blocks, stageShift)
			// Two stages must fit in flight, so that one can arrive while the next is issued.
			shortEnough := s.weightBytes <= p.costs.InFlightBytes/2 || stageShift == 0
			if shortEnough && s.consumers <= maxConsumers && s.depth >= minStages && s.sharedBytes <= p.gpu.SharedBytesPerBlock {
				return s
			}
		}
	}
}

// evenBlocks is the fewest CTAs that need no more tiles each than blocks CTAs would. The kernel is memory-bound, so idle SMs cost
// nothing, and DRAM is busiest when all CTAs finish together.
func evenBlocks(tiles, blocks int64) int64 {
	return tensor.CeilDiv(tiles, tensor.CeilDiv(tiles, blocks))
}

// stagingOf has as many stages as are wanted in flight, or as fit.
func (p planner) stagingOf(blocks, stageShift int64) staging {
	tiles, stageKTiles := tensor.CeilDiv(p.Tiles, blocks), int64(1)<<stageShift
	s := staging{blocks: blocks, stageShift: stageShift, consumers: p.consumerGroups() * stageKTiles * tensor.CeilDiv(tiles, kernels.StagedWarpTiles)}
	s.producers = min(maxProducers, max(p.maxStagedWarps()-s.consumers, minProducers))
	s.stage, s.stageBytes = p.layOutStage(tiles, stageKTiles)
	s.weightBytes = tiles * (stageKTiles*p.PackedTileBytes + p.scaleRows(stageKTiles)*p.TileScalesBytes)

	accBytes := s.consumers * launch.SharedAccumulatorBytes(kernels.StagedWarpTiles, p.n8Tiles())
	outsideStages := kernels.LineBytes + accBytes
	if p.n8Tiles() == kernels.ConsumerN8Tiles {
		outsideStages = kernels.LineBytes // the epilogue reuses the stages' memory
	}
	minStages, maxStages := p.depths()
	s.depth = min(max(p.costs.InFlightBytes/s.weightBytes, minStages), (p.gpu.SharedBytesPerBlock-outsideStages)/s.stageBytes, maxStages)
	s.sharedBytes = max(outsideStages+s.depth*s.stageBytes, kernels.LineBytes+accBytes)
	return s
}

func (p planner) scaleRows(stageKTiles int64) int64 { return max(stageKTiles>>p.ScaleShift, 1) }

func (p planner) layOutStage(tiles, stageKTiles int64) (stage kernels.StageLayout, bytes int64) {
	rowPitch := stageKTiles*kTileBytes + rowSkew
	tilesAt := tensor.RoundUp(min(p.Rows, p.blockRows())*rowPitch, bankLine)

	tiles = tensor.RoundUp(tiles, kernels.StagedWarpTiles) // a warp reads all its tiles, even past the CTA's last
	kTilePitch := tiles * p.PackedTileBytes
	scalesAt := tilesAt + stageKTiles*kTilePitch
	scalePitch := tiles*p.TileScalesBytes + kernels.VectorBytes // an aligned copy may start up to 16 bytes early

	stage = kernels.StageLayout{
		RowPitch: uint32(rowPitch), TilesAt: uint32(tilesAt), KTilePitch: uint32(kTilePitch),
		ScalesAt: uint32(scalesAt), ScalePitch: uint32(scalePitch),
	}
	return stage, tensor.RoundUp(scalesAt+p.scaleRows(stageKTiles)*scalePitch, bankLine)
}
