// Package rescale plans kernels/rescale, which turns a library's INT32 accumulators into a 16-bit output.
package rescale

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Problem is Rows by N accumulators, with an F32 scale for each row and a scale of DType for each column.
type Problem struct {
	DType tensor.DType
	// N is a multiple of kernels.RescaleThreadColumns.
	Rows, N                                       int64
	Accumulators, RowScales, ColumnScales, Output kernels.Pointer
}

// Launch starts under PDL where the GPU has it, so it must follow a kernel.
func (p Problem) Launch(gpu launch.GPU) launch.Launch {
	config := launch.AcrossColumns(p.Rows, p.N/kernels.RescaleThreadColumns, 256)
	config.PDL = gpu.HasPDL()
	return launch.Launch{
		Kernel: kernels.Rescale(launch.TypeOf(p.DType)), Config: config,
		Params: kernels.RescaleParams{Accumulators: p.Accumulators, RowScales: p.RowScales, ColumnScales: p.ColumnScales, Output: p.Output, N: int32(p.N)},
	}
}
