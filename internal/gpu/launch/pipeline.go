package launch

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Fitted to an H100's times.
const (
	memoryBytesPerNS = 2850
	// cacheBytesPerNS is how fast L2 serves all the SMs, and smBytesPerNS one of them.
	cacheBytesPerNS, smBytesPerNS = 7800, 110
	// fillNS passes before a new block has its first stage.
	fillNS = 2300
)

// InFlightBytes is about how much of the weights each SM should have on their way. Less leaves memory idle, and
// with much more, some SMs fall far behind the others.
const InFlightBytes = 72 << 10

// Pipeline is the work of a kernel on kernels/common/pipeline.cuh, for an estimate of its time.
type Pipeline struct {
	// Each of the SMs has one of the Blocks at a time.
	Blocks, SMs int64
	// A block takes so many Stages, each of which brings in StageBytes and is multiplied in StageNS.
	Stages, StageBytes int64
	StageNS            float64
	// EndNS is what a block takes after its last stage.
	EndNS float64
	// MemoryBytes must come from memory, over all the blocks.
	MemoryBytes int64
}

// NS is the time of the whole waves, and of the last one.
func (p Pipeline) NS() float64 {
	total := float64(p.Blocks/p.SMs) * p.waveNS(p.SMs)
	if rest := p.Blocks % p.SMs; rest > 0 {
		total += p.waveNS(rest)
	}
	return total
}

// waveNS goes by whichever is slowest: multiplying, L2, or memory.
func (p Pipeline) waveNS(blocks int64) float64 {
	fromCache := float64(p.StageBytes) / min(smBytesPerNS, cacheBytesPerNS/float64(blocks))
	fromMemory := float64(p.MemoryBytes) * float64(blocks) / float64(p.Blocks) / memoryBytesPerNS
	return fillNS + max(float64(p.Stages)*max(p.StageNS, fromCache), fromMemory) + p.StageNS/2 + p.EndNS
}

// Cheapest is the first of the choices with the lowest cost.
func Cheapest[T any](choices []T, cost func(T) float64) T {
	return slices.MinFunc(choices, func(a, b T) int { return cmp.Compare(cost(a), cost(b)) })
}

// MostPipelineDepth is how many such stages a block has room for.
func (g GPU) MostPipelineDepth(stageBytes int64) int64 {
	return min((g.SharedBytesPerBlock-kernels.SwizzleBytes)/tensor.RoundUp(stageBytes, kernels.SwizzleBytes), kernels.MaxPipelineDepth)
}

// PipelineOf has as many stages as are wanted, or as fit, for so many consumer warpgroups. They later make room
// for tables of the sums.
func (g GPU) PipelineOf(consumers, stageBytes, wantedStages, tableBytes int64) (kernels.PipelineShape, Config) {
	stageBytes = tensor.RoundUp(stageBytes, kernels.SwizzleBytes)
	depth := min(wantedStages, g.MostPipelineDepth(stageBytes))
	return kernels.PipelineShape{StageBytes: uint32(stageBytes), Depth: int32(depth)}, Config{
		Block: Dim{X: (1 + consumers) * kernels.WarpgroupLanes}, SharedBytes: kernels.SwizzleBytes + max(depth*stageBytes, tableBytes),
	}
}
