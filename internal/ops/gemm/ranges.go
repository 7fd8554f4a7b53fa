package gemm

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Range is the plan for Most rows, which through WithRows serves as few as Fewest.
type Range struct {
	Fewest, Most int64
	ops.Pass
}

// rangeWidth is 1 for the batches of decoding, and then at most an eighth of the rows, up to a CTA's usual height.
func rangeWidth(rows int64) int64 {
	const exactRows, widest = 64, 128
	if rows <= exactRows {
		return 1
	}
	return min(int64(1)<<tensor.CeilLog2(rows)/16, widest)
}

// Ranges plans every count of rows up to Rows, in ascending order.
func (p Problem) Ranges(gpu launch.GPU) []Range {
	ends := []int64{0}
	for last := int64(0); last < p.Rows; ends = append(ends, last) {
		last = min(last+rangeWidth(last+1), p.Rows)
	}
	ranges := make([][]Range, len(ends)-1)
	parallel.For(int64(len(ranges)), 1, func(start, end int64) {
		for i := start; i < end; i++ {
			for own := p.withRows(ends[i+1]); own.Rows > ends[i]; {
				r := Range{Fewest: ends[i] + 1, Most: own.Rows, Pass: own.Plan(gpu)}
				for _, l := range r.Launches {
					r.Fewest = max(r.Fewest, own.fewestRows(gpu, l))
				}
				ranges[i], own.Rows = append(ranges[i], r), r.Fewest-1
			}
			slices.Reverse(ranges[i])
		}
	})
	return slices.Concat(ranges...)
}

func (p Problem) withRows(rows int64) Problem {
	p.Rows = rows
	return p
}

// fewestRows leaves a row for a launch's last block of rows, which no kernel expects to be empty.
func (p Problem) fewestRows(gpu launch.GPU, l launch.Launch) int64 {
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

// WithRows is the range's launches for that many rows. They differ only in fields that hold the count itself.
func (r Range) WithRows(rows int64) []launch.Launch {
	launches := slices.Clone(r.Launches)
	for i, l := range launches {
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
		launches[i] = l
	}
	return launches
}
