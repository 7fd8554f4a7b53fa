package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// packedEngine runs the tuned variant on a GPU, with mma.sync or wgmma, on weights that were repacked once.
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
	return step{launch: e.planner.Down(a, w, output, n).Launches[0]}
}

// packedEngine leaves PDL out of the gate-up stage, which is a single launch.
func (p *problem) packedEngine(gpu launch.GPU) packedEngine {
	return packedEngine{gpuEngine: p.engineOn(gpu, p.full && gpu.HasPDL())}
}

func (p *problem) packedPlans(gpu device.Launcher) (plans []workload.Plan) {
	if p.everyTiling {
		for _, c := range p.Candidates(gpu.Facts()) {
			plans = append(plans, p.PlanOf(gpu, c.Pass()))
		}
		return plans
	}
	e := p.packedEngine(gpu.Facts())
	for _, pass := range e.planner.Gated(e.matrix("a", p.hidden), e.matrix("w", p.hidden), p.gated()) {
		plans = append(plans, p.PlanOf(gpu, pass))
	}
	return plans
}

// Candidates implements workload.Modelled, for the gate and up GEMM.
func (p *problem) Candidates(gpu launch.GPU) []ops.Candidate {
	e := p.packedEngine(gpu)
	return e.planner.GatedCandidates(e.matrix("a", p.hidden), e.matrix("w", p.hidden), p.gated())
}

// PlanOf implements workload.Modelled.
func (p *problem) PlanOf(gpu device.Launcher, gated ops.Pass) workload.Plan {
	e, tolerance := p.packedEngine(gpu.Facts()), 0.0
	e.launcher = gpu
	if gated.FP8Accumulation || p.full && e.planner.Down(e.matrix("h", p.inter), e.matrix("w_down", p.inter), kernels.Null, p.hidden).FP8Accumulation {
		tolerance = check.FP8MMAError
	}
	plan := p.plan(e, path{steps: []step{{launch: gated.Launches[0]}}}, tolerance)
	plan.Config = gated.Description
	return plan
}
