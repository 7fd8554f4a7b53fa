package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// gatedEngine can also do the gate and up in one.
type gatedEngine interface {
	engine
	gatedKernels() []gatedKernel
}

// gatedKernel is one way to do gate, up and the activation in one launch.
type gatedKernel struct {
	config string
	run    func(a, w matrix, output device.Buffer) error
}

// plainLayout is the part of an engine that takes the problem's tensors as they are.
type plainLayout struct{ *problem }

func (l plainLayout) rows() int64                                 { return l.m }
func (l plainLayout) operands() []variants.Operand                { return variants.Reads(l.Inputs()...) }
func (plainLayout) matrix(b variants.Buffers, name string) matrix { return matrixNamed(b, name) }

// ownEngine is our kernels on the problem's own tensors.
func (p *problem) ownEngine() engine {
	if gpu, ok := p.dev.(*device.GPU); ok {
		return gpuEngine{plainLayout: plainLayout{p}, gpu: gpu}
	}
	return cpuEngine{plainLayout{p}}
}

func unfusedPlans(p *problem) ([]variants.Plan, error) {
	e := p.ownEngine()
	return []variants.Plan{p.plan(e, p.unfusedArm(e), 0)}, nil
}

func fusedPlans(p *problem) ([]variants.Plan, error) {
	e := p.ownEngine()
	plan := p.plan(e, p.fusedArm(e), 0)
	p.alsoCompareWithUnfused(&plan, e, func(v *variants.Verdict, differing int64) {
		if differing > 0 {
			v.Fault = fmt.Sprintf("%d bytes of gate, up and their product differ from unfused", differing)
		}
	})
	return []variants.Plan{plan}, nil
}

// alsoCompareWithUnfused extends a fused plan's check.
func (p *problem) alsoCompareWithUnfused(plan *variants.Plan, e engine, report func(v *variants.Verdict, differing int64)) {
	check := plan.Check
	plan.Check = func(inputs, operands variants.Buffers) (variants.Verdict, error) {
		verdict, err := check(inputs, operands)
		if err != nil || verdict.Fault != "" {
			return verdict, err
		}
		differing, err := p.differsFromUnfused(p.unfusedArm(e), operands)
		verdict.Errors["bytes_unlike_unfused"] = float64(differing)
		report(&verdict, differing)
		return verdict, err
	}
}

func tunedPlans(p *problem) ([]variants.Plan, error) {
	var e gatedEngine = cpuEngine{plainLayout{p}}
	if own, onGPU := p.ownEngine().(gpuEngine); onGPU {
		// The gate-up stage is one launch, which has nothing of its own pass to overlap.
		own.overlap = p.full && p.dev.Info().KernelArch >= variants.Hopper
		e = packedEngine{own}
	}
	var plans []variants.Plan
	for _, kernel := range e.gatedKernels() {
		epilogue := arm{run: func(b variants.Buffers, gated device.Buffer) error {
			return kernel.run(e.matrix(b, "a"), e.matrix(b, "w"), gated)
		}}
		plan := p.plan(e, epilogue, 0)
		plan.Config = kernel.config
		plans = append(plans, plan)
	}
	return plans, nil
}
