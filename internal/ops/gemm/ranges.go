package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// Ranges plans every count of rows up to Rows.
func (p Problem) Ranges(gpu launch.GPU) []ops.Range { return ops.Ranges(gpu, p.Rows, p.withRows) }

func (p Problem) withRows(rows int64) Problem {
	p.Rows = rows
	return p
}

// FewestRows leaves a row for a launch's last block of rows, which no kernel expects to be empty.
func (p Problem) FewestRows(gpu launch.GPU, l launch.Launch) int64 {
	switch params := l.Params.(type) {
	case kernels.GemvStagedParams:
		return (l.Grid.Y-1)*p.plannerFor(gpu).blockRows() + 1
	case kernels.GemvWgmmaParams:
		return int64((params.Tiling.RowBlocks-1)*params.BlockRows) + 1
	case kernels.Gemm8DenseParams:
		return int64((params.Tiling.RowBlocks-1)*params.BlockRows) + 1
	case kernels.AddPartialsParams, kernels.PadRowsParams, kernels.GatherInputsParams, kernels.ActQuantParams, kernels.SiluAndMultiplyParams:
		return 1
	}
	return p.Rows
}

// Resized implements ops.Resizer.
func (Problem) Resized(l launch.Launch, rows int64) launch.Launch {
	l = withProblem(l, func(problem *kernels.GemvParams) { problem.Batch = int32(rows) })
	switch params := l.Params.(type) {
	case kernels.GemvWgmmaParams:
		params.Activations.Rows = rows
		l.Params = params
	case kernels.Gemm8DenseParams: // its activations are a workspace, which is padded to whole blocks
		if params.StoreBoxes > 0 {
			params.Output.Rows = rows
		}
		l.Params = params
	case kernels.PadRowsParams:
		params.Batch = rows
		l.Params = params
	case kernels.GatherInputsParams:
		params.Batch = rows
		l.Params = params
	case kernels.ActQuantParams, kernels.SiluAndMultiplyParams:
		l.Grid.X = rows
	}
	return l
}
