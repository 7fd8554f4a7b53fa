package quantize

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	quantizeop "github.com/fp4bench/fp4bench/internal/ops/quantize"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

func (p *problem) plannerFor(gpu launch.GPU) quantizeop.Planner {
	return quantizeop.Planner{Format: p.scheme, Recipe: p.recipe, Input: p.input, ComputesAmax: p.computesAmax(), Tiles: p.tiles, GPU: gpu}
}

// TunedPass implements workload.Operator.
func (p *problem) TunedPass(gpu launch.GPU) ops.Pass {
	if p.hasByteCodes() {
		return ops.Pass{Launches: p.bytePlannerFor(gpu).Tuned()}
	}
	return p.plannerFor(gpu).Plan()
}

// plans has the one plan of a variant, for the problem's device.
func (p *problem) plans(onCPU func(device.Buffers) error, launches func(launch.GPU) []launch.Launch, workspaces ...tensor.Spec) []workload.Plan {
	run := onCPU
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		run = device.OnGPU(gpu, launches(gpu.Facts())...)
	}
	return []workload.Plan{p.plan("", run, workspaces...)}
}

func naivePlans(p *problem) ([]workload.Plan, error) {
	count, workspaces := p.input.Elements(), []tensor.Spec{}
	onCPU, launches := p.naiveOnCPU, func(gpu launch.GPU) []launch.Launch { return p.plannerFor(gpu).Naive() }
	if p.hasByteCodes() {
		onCPU, launches = p.naiveBytesOnCPU, func(gpu launch.GPU) []launch.Launch { return p.bytePlannerFor(gpu).Naive() }
	} else {
		workspaces = append(workspaces, tensor.New("unpacked", tensor.U8, count))
	}
	if p.hasScales() {
		workspaces = append(workspaces, tensor.New("maxima", tensor.F32, p.rowMajorScales().Elements()))
	}
	if p.scheme.IsFP4() {
		workspaces = append(workspaces, tensor.New("factors", tensor.F32, p.rowMajorScales().Elements()), tensor.New("scaled", tensor.F32, count))
	}
	if p.tiles != nil {
		workspaces = append(workspaces, tensor.New(quantizeop.RowMajorScales, tensor.U8, p.rowMajorScales().Shape...))
	}
	return p.plans(p.thenSwizzling(onCPU), launches, workspaces...), nil
}

// fusedPlans does the whole FP4 recipe in one kernel, with an encoder of kernels/quantize/e2m1.cuh or its CPU version.
func (p *problem) fusedPlans(encoder kernels.Type, encode func(float32) uint8) []workload.Plan {
	return p.plans(func(b device.Buffers) error {
		p.fusedOnCPU(b, encode)
		return nil
	}, func(gpu launch.GPU) []launch.Launch { return p.plannerFor(gpu).Fused(encoder) })
}

func headerPlans(p *problem) ([]workload.Plan, error) {
	if p.hasByteCodes() {
		return nil, workload.Unsupported("cuda_fp4.h has no 8-bit codes")
	}
	return p.fusedPlans(kernels.HeaderEncoder, codeByFields), nil
}

func tunedPlans(p *problem) ([]workload.Plan, error) {
	if p.hasByteCodes() {
		return p.plans(p.tunedBytesOnCPU, func(gpu launch.GPU) []launch.Launch { return p.TunedPass(gpu).Launches }), nil
	}
	return p.fusedPlans(kernels.TunedEncoder, codeByAddition), nil
}

func (p *problem) Floor() (plans []workload.Plan) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return []workload.Plan{p.plan("narrowing copy, all cores", p.floorOnCPU)}
	}
	for _, threads := range []int64{128, 256, 512} {
		config := fmt.Sprintf("narrowing copy, %d threads", threads)
		plans = append(plans, p.plan(config, device.OnGPU(gpu, p.floorLaunches(gpu.Facts(), threads)...)))
	}
	return plans
}

func (p *problem) floorLaunches(gpu launch.GPU, threads int64) []launch.Launch {
	if p.hasByteCodes() {
		return []launch.Launch{p.bytePlannerFor(gpu).Floor(threads, tensor.TotalBytes(p.Outputs()[1:]...))}
	}
	return p.plannerFor(gpu).Floor(threads)
}
