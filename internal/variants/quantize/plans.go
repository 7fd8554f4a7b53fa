package quantize

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

func naivePlans(p *problem) ([]variants.Plan, error) {
	count := p.input.Elements()
	workspaces := []tensor.Spec{tensor.New("unpacked", tensor.U8, count)}
	if p.scheme != e2m1 {
		blocks := count / p.scheme.block()
		workspaces = append(workspaces,
			tensor.New("maxima", tensor.F32, blocks), tensor.New("multipliers", tensor.F32, blocks), tensor.New("scaled", tensor.F32, count))
	}
	run := p.naiveOnCPU
	if gpu, onGPU := p.dev.(*device.GPU); onGPU {
		run = func(b variants.Buffers) error { return p.naiveOnGPU(gpu, b) }
	}
	return []variants.Plan{p.plan("", run, workspaces...)}, nil
}

// fused is a variant that does the whole recipe in one kernel: its encoder in kernels/quantize/e2m1.cuh,
// and that one's Go twin.
type fused struct {
	name   string
	encode func(float32) uint8
}

func (f fused) plans(p *problem) ([]variants.Plan, error) {
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		return []variants.Plan{p.plan("", func(b variants.Buffers) error {
			p.fusedOnCPU(b, f.encode)
			return nil
		})}, nil
	}
	arch, err := gpu.Arch(module)
	return []variants.Plan{p.plan("", func(b variants.Buffers) error { return p.fusedOnGPU(gpu, b, f.name, arch >= 900) })}, err
}

func (p *problem) Floor() (plans []variants.Plan) {
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		return []variants.Plan{p.plan("narrowing copy, all cores", p.floorOnCPU)}
	}
	for _, threads := range []int64{128, 256, 512} {
		config := fmt.Sprintf("narrowing copy, %d threads", threads)
		plans = append(plans, p.plan(config, func(b variants.Buffers) error { return p.floorOnGPU(gpu, b, threads) }))
	}
	return plans
}
