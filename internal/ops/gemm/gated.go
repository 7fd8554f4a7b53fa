package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/kernels"
)

// gateUp is the workspace between a GEMM that cannot gate in its epilogue and silu_and_multiply.
const gateUp = "gate_up"

// product is where a plain epilogue writes.
func (p planner) product() kernels.OutputParams {
	output := p.output()
	if p.Gated {
		output.Values, output.Bias, output.Pitch = kernels.At(gateUp), kernels.Null, output.N
	}
	return output
}

// gating makes a GEMM gate in its epilogue.
func (p planner) gating(l launch.Launch) launch.Launch {
	return withProblem(l, func(problem *kernels.GemvParams) { problem.Gated, problem.Output = true, p.output() })
}

// gateWork is what addGate adds.
func (p planner) gateWork() []ops.Work {
	if !p.Gated {
		return nil
	}
	return []ops.Work{{Kernel: ops.Elementwise, CTAs: 1, SMs: 1, CTAsPerSM: 1, DRAMBytes: float64(3 * p.Rows * p.N)}}
}

// addGate ends a gated pass whose GEMM has a plain epilogue.
func (p planner) addGate(pass *ops.Pass) {
	if !p.Gated {
		return
	}
	const threadColumns = 4
	config := launch.AcrossColumns(p.Rows, p.N/2/threadColumns, 128)
	config.PDL = p.gpu.HasPDL()
	pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: gateUp, Bytes: p.Rows * p.N * p.DType.Size()})
	pass.Launches = append(pass.Launches, launch.Launch{
		Kernel: kernels.SiluAndMultiply(launch.TypeOf(p.DType)), Config: config,
		Params: kernels.SiluAndMultiplyParams{GateUp: kernels.At(gateUp), Output: p.output()},
	})
}
