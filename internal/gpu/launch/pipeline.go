package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// MaxConsumers is the consumer warpgroups that a wgmma kernel's registers allow, or 0 if the GPU has no such kernel.
func (g GPU) MaxConsumers(kernel kernels.Kernel) int64 {
	if _, err := kernel.Find(); err != nil || !g.HasWgmma() {
		return 0
	}
	return g.Resources(kernel).MaxThreads/kernels.WarpgroupLanes - 1
}

// MaxPipelineDepth is how many stages of that size fit a CTA's shared memory.
func (g GPU) MaxPipelineDepth(stageBytes int64) int64 {
	return min((g.SharedBytesPerBlock-kernels.SwizzleBytes)/tensor.RoundUp(stageBytes, kernels.SwizzleBytes), kernels.MaxPipelineDepth)
}

// PipelineOf configures kernels/common/warpgroups.cuh with wantedStages, or as many as fit. consumers counts warpgroups. The
// epilogue reuses the stages' memory, and needs epilogueBytes of it.
func (g GPU) PipelineOf(consumers, stageBytes, wantedStages, epilogueBytes int64) (kernels.PipelineShape, Config) {
	stageBytes = tensor.RoundUp(stageBytes, kernels.SwizzleBytes)
	depth := min(wantedStages, g.MaxPipelineDepth(stageBytes))
	return kernels.PipelineShape{StageBytes: uint32(stageBytes), Depth: int32(depth)}, Config{
		Block: Dim{X: (1 + consumers) * kernels.WarpgroupLanes}, SharedBytes: kernels.SwizzleBytes + max(depth*stageBytes, epilogueBytes),
	}
}
