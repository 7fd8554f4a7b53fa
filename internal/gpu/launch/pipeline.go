package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// MostPipelineDepth is how many such stages fit a CTA's shared memory.
func (g GPU) MostPipelineDepth(stageBytes int64) int64 {
	return min((g.SharedBytesPerBlock-kernels.SwizzleBytes)/tensor.RoundUp(stageBytes, kernels.SwizzleBytes), kernels.MaxPipelineDepth)
}

// PipelineOf has as many stages as are wanted, or as fit, for so many consumer warpgroups. The epilogue reuses
// their memory, and needs epilogueBytes of it.
func (g GPU) PipelineOf(consumers, stageBytes, wantedStages, epilogueBytes int64) (kernels.PipelineShape, Config) {
	stageBytes = tensor.RoundUp(stageBytes, kernels.SwizzleBytes)
	depth := min(wantedStages, g.MostPipelineDepth(stageBytes))
	return kernels.PipelineShape{StageBytes: uint32(stageBytes), Depth: int32(depth)}, Config{
		Block: Dim{X: (1 + consumers) * kernels.WarpgroupLanes}, SharedBytes: kernels.SwizzleBytes + max(depth*stageBytes, epilogueBytes),
	}
}
