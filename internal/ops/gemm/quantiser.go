package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// quantised is the workspace that the activations' quantiser writes.
const quantised = "quantised"

func (p planner) quantiser() actquant.Problem {
	return actquant.Of(p.ActQuant, Input, p.DType, p.Rows, p.K)
}

// quantiseToValues puts the quantiser before a GEMM that takes 16-bit activations.
func (p planner) quantiseToValues(pass *ops.Pass) {
	pass.RoundsActivations = true
	p.addQuantiser(pass, p.quantiser().Values(p.gpu, kernels.At(quantised), p.K), p.Rows*p.K*p.DType.Size())
}

func (p planner) addQuantiser(pass *ops.Pass, l launch.Launch, bytes int64) {
	const alignment = 256
	writes := ops.Workspace{Name: quantised, Bytes: tensor.RoundUp(bytes, alignment)}
	if p.GemmOnly {
		pass.Untimed = &ops.Quantiser{Launch: l, Writes: writes}
		return
	}
	pass.Launches, pass.Workspaces = append(pass.Launches, l), append(pass.Workspaces, writes)
}

// quantiserWork is for a quantiser that writes so many bytes for each value. It counts even where it is untimed, so that both
// stages choose the same GEMM.
func (p planner) quantiserWork(bytesEach int64) ops.Work {
	return ops.Work{Kernel: ops.QuantiseRows, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(p.Rows * p.K * (p.DType.Size() + bytesEach))}
}
