package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// packedEngine is tuned's on a GPU: the same GEMM, or one on wgmma, on weights that were repacked once. Their layout, in
// kernels/ffn/weights.cuh, serves any number of rows.
type packedEngine struct {
	gpuEngine
	launcher device.Launcher
}

func isWeights(name string) bool { return name == "w" || name == "w_down" }

func packedName(name string) string { return "packed_" + name }

func (e packedEngine) operands() (operands []workload.Operand) {
	for _, spec := range e.Inputs() {
		if isWeights(spec.Name) {
			repack := ffnop.Repack(spec, kernels.At(packedName(spec.Name)))
			operands = append(operands, workload.Prepared(packedName(spec.Name), spec.Bytes(), device.OnGPU(e.launcher, repack)))
		} else {
			operands = append(operands, workload.Reads(spec)...)
		}
	}
	return operands
}

func (packedEngine) matrix(name string, k int64) ffnop.Matrix {
	m := matrixNamed(name, k)
	if isWeights(name) {
		m.Values = kernels.At(packedName(name))
	}
	return m
}

func (e packedEngine) gemm(a, w ffnop.Matrix, output kernels.Pointer, n int64) step {
	return step{launch: e.planner.PackedGEMM(a, w, output, n)}
}

// tolerance is what its sums may be off by, beyond f32's rounding.
func (e packedEngine) tolerance() float64 {
	if e.planner.UsesWgmma(2*e.inter) || e.full && e.planner.UsesWgmma(e.hidden) {
		return fp8UnitError
	}
	return 0
}
