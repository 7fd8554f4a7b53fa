package gemv

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
)

func tunedPlans(p *problem) ([]workload.Plan, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		operands := append(workload.Reads(p.Inputs()...), workload.Writes(p.output()))
		return []workload.Plan{{Operands: operands, Run: p.sumTilesOnCPU(p.K), Check: p.checker(check.Tolerance{})}}, nil
	}
	layout := weights.Pack(p.Shape)
	plans := []workload.Plan{p.tunedPlan(gpu, layout, Plan(layout, p.batch, gpu.Facts()))}
	if p.everyTiling {
		for _, pass := range otherPasses(planner{layout, p.batch, gpu.Facts()}) {
			plans = append(plans, p.tunedPlan(gpu, layout, pass))
		}
	}
	return plans, nil
}

func (p *problem) tunedPlan(gpu device.Launcher, layout weights.Layout, pass Pass) workload.Plan {
	packed := workload.Prepared(weights.Packed, layout.Bytes(), device.OnGPU(gpu, layout.Repack()))
	operands := append(workload.Reads(p.activations()), packed, workload.Writes(p.output()))
	if p.Format == weights.NVFP4 {
		operands = append(operands, workload.Reads(weights.GlobalScale)...)
	}
	for _, name := range []string{padded, partials} {
		operands = append(operands, workload.Scratch(name, pass.Workspaces[name])...)
	}
	var own check.Tolerance
	if pass.RoundsWeights {
		own.OfNorm = weightRoundings * p.DType.Roundoff()
	}
	return workload.Plan{Config: pass.Description, Operands: operands, Run: device.OnGPU(gpu, pass.Launches...), Check: p.checker(own)}
}
