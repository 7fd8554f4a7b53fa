package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// plainLayout is the part of an engine that takes the problem's tensors as they are.
type plainLayout struct{ shape }

func (l plainLayout) rows() int64                            { return l.m }
func (l plainLayout) operands() []workload.Operand           { return workload.Reads(l.Inputs()...) }
func (plainLayout) matrix(name string, k int64) ffnop.Matrix { return matrixNamed(name, k) }

// ownEngine is our kernels on the problem's own tensors.
func (p *problem) ownEngine() engine {
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return p.engineOn(gpu.Facts(), false)
	}
	return cpuEngine{plainLayout{p.shape}}
}

func unfusedPlans(p *problem) ([]workload.Plan, error) {
	e := p.ownEngine()
	return []workload.Plan{p.plan(e, p.unfusedPath(e), 0)}, nil
}

func fusedPlans(p *problem) ([]workload.Plan, error) {
	e := p.ownEngine()
	plan := p.plan(e, p.fusedPath(e), 0)
	p.alsoCompareWithUnfused(&plan, e, func(v *workload.Verdict, differing int64) {
		if differing > 0 {
			v.Fault = fmt.Sprintf("%d bytes of gate, up and their product differ from unfused", differing)
		}
	})
	return []workload.Plan{plan}, nil
}

// alsoCompareWithUnfused extends a fused plan's check.
func (p *problem) alsoCompareWithUnfused(plan *workload.Plan, e engine, report func(v *workload.Verdict, differing int64)) {
	checkOutput := plan.Check
	plan.Check = func(passes workload.Passes) (workload.Verdict, error) {
		verdict, err := checkOutput(passes)
		if err != nil || verdict.Fault != "" || passes.Operands == nil {
			return verdict, err
		}
		differing, err := p.differsFromUnfused(p.unfusedPath(e), passes.Operands)
		verdict.Metrics["bytes_unlike_unfused"] = float64(differing)
		report(&verdict, differing)
		return verdict, err
	}
}

func tunedPlans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		e := cpuEngine{plainLayout{p.shape}}
		return []workload.Plan{p.plan(e, e.gatedPath(), 0)}, nil
	}
	return p.packedPlans(gpu), nil
}
