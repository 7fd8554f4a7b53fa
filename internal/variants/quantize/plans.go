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
func (p *problem) TunedPass(gpu launch.GPU) ops.Pass { return p.plannerFor(gpu).Plan() }

func naivePlans(p *problem) ([]workload.Plan, error) {
	count := p.input.Elements()
	workspaces := []tensor.Spec{tensor.New("unpacked", tensor.U8, count)}
	if p.scheme != e2m1 {
		blocks := count / p.scheme.Block()
		workspaces = append(workspaces,
			tensor.New("maxima", tensor.F32, blocks), tensor.New("factors", tensor.F32, blocks), tensor.New("scaled", tensor.F32, count))
	}
	run := p.naiveOnCPU
	if p.tiles != nil {
		workspaces = append(workspaces, tensor.New(quantizeop.RowMajorScales, tensor.U8, p.rowMajorScales().Shape...))
		run = p.thenSwizzling(run)
	}
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		run = device.OnGPU(gpu, p.plannerFor(gpu.Facts()).Naive()...)
	}
	return []workload.Plan{p.plan("", run, workspaces...)}, nil
}

// fused is a variant that does the whole recipe in one kernel: its encoder in kernels/quantize/e2m1.cuh, and the CPU version.
type fused struct {
	encoder kernels.Type
	encode  func(float32) uint8
}

func (f fused) plans(p *problem) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return []workload.Plan{p.plan("", func(b device.Buffers) error {
			p.fusedOnCPU(b, f.encode)
			return nil
		})}, nil
	}
	return []workload.Plan{p.plan("", device.OnGPU(gpu, p.plannerFor(gpu.Facts()).Fused(f.encoder)...))}, nil
}

func (p *problem) Floor() (plans []workload.Plan) {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return []workload.Plan{p.plan("narrowing copy, all cores", p.floorOnCPU)}
	}
	for _, threads := range []int64{128, 256, 512} {
		config := fmt.Sprintf("narrowing copy, %d threads", threads)
		plans = append(plans, p.plan(config, device.OnGPU(gpu, p.plannerFor(gpu.Facts()).Floor(threads)...)))
	}
	return plans
}
