package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/kernels"
)

// gpuEngine runs the kernels of kernels/ffn on the problem's own tensors.
type gpuEngine struct {
	plainLayout
	planner ffnop.Planner
}

func (s shape) engineOn(gpu launch.GPU, pdl bool) gpuEngine {
	return gpuEngine{plainLayout{s}, ffnop.Planner{M: s.m, Inter: s.inter, Activation: s.activation, GPU: gpu, PDL: pdl}}
}

func (e gpuEngine) quantise(x kernels.Pointer, to ffnop.Matrix) step {
	return step{launch: e.planner.Quantise(x, to, to.ScalePitch, 1)}
}

func (e gpuEngine) activate(gate, up, output kernels.Pointer, stride int64) step {
	return step{launch: e.planner.Activate(gate, up, output, stride)}
}

func (e gpuEngine) gemm(a, w ffnop.Matrix, output kernels.Pointer, n int64) step {
	return step{launch: e.planner.GEMM(a, w, output, n)}
}
