package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
)

func tunedPlans(p *problem) ([]workload.Plan, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return gathering(tunedCPUPlans)(p)
	}
	plans := []workload.Plan{p.PlanOf(gpu, p.TunedPass(gpu.Facts()))}
	if p.everyTiling {
		for _, pass := range p.op().OtherPasses(gpu.Facts()) {
			plans = append(plans, p.PlanOf(gpu, pass))
		}
	}
	return plans, nil
}

func tunedCPUPlans(p *problem) ([]workload.Plan, error) {
	operands := append(workload.Reads(p.Inputs()...), workload.Writes(p.output()))
	return []workload.Plan{{Operands: operands, Run: p.sumTilesOnCPU(p.K), Check: p.checker(check.Tolerance{})}}, nil
}

func (s shape) op() gemm.Problem {
	return gemm.Problem{Layout: pack.Of(s.Shape), Rows: s.batch, ActOrder: s.actOrder}
}

// TunedPass implements workload.Operator.
func (p *problem) TunedPass(gpu launch.GPU) ops.Pass { return p.op().Plan(gpu) }

// TunedWeights implements workload.QuantisedLayer.
func (p *problem) TunedWeights() ([]ops.Weight, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	return p.op().Weights(), nil
}

// Candidates implements workload.Modelled.
func (p *problem) Candidates(gpu launch.GPU) []ops.Candidate { return p.op().Candidates(gpu) }

// PlanOf implements workload.Modelled.
func (p *problem) PlanOf(gpu device.Launcher, pass ops.Pass) workload.Plan {
	var own check.Tolerance
	if pass.RoundsWeights {
		own.OfNorm = weightRoundings * p.DType.Roundoff()
	}
	weights := workload.WeightOperands(gpu, p.op().Weights())
	operands := slices.Concat(workload.Reads(p.activations()), weights[:1], []workload.Operand{workload.Writes(p.output())}, weights[1:])
	return workload.PlanOf(gpu, pass, operands, p.checker(own))
}
