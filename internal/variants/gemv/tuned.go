package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/front"
)

func tunedPlans(p *problem) ([]workload.Plan, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return onPlainRows(tunedCPUPlans)(p)
	}
	plans := []workload.Plan{p.PlanOf(gpu, p.TunedPass(gpu.Facts()))}
	if p.everyTiling {
		for _, pass := range p.otherPasses(gpu.Facts()) {
			plans = append(plans, p.PlanOf(gpu, pass))
		}
	}
	return plans, nil
}

func tunedCPUPlans(p *problem) ([]workload.Plan, error) {
	operands := append(workload.Reads(p.Inputs()...), workload.Writes(p.output()))
	return []workload.Plan{{Operands: operands, Run: p.sumTilesOnCPU(p.K), Check: p.checker(p.plainRounding(), check.Tolerance{})}}, nil
}

func (s shape) op() gemm.Problem {
	return gemm.Problem{Layout: pack.Of(s.Shape), Rows: s.batch, ActOrder: s.actOrder, GemmOnly: s.gemmOnly}
}

// Op is op at the run's precision.
func (p *problem) Op() gemm.Problem {
	op := p.op()
	op.MayRoundWeights = p.mayRoundWeights
	return op
}

// otherPasses includes those that round the weights, so that verify reaches their kernels too.
func (s shape) otherPasses(gpu launch.GPU) []ops.Pass {
	op := s.op()
	op.MayRoundWeights = s.ActQuant.Is8Bit()
	return op.OtherPasses(gpu)
}

// TunedPass implements workload.Operator.
func (p *problem) TunedPass(gpu launch.GPU) ops.Pass { return p.Op().Plan(gpu) }

// TunedWeights implements workload.QuantisedLayer.
func (p *problem) TunedWeights() ([]ops.Weight, error) {
	if p.unquantised {
		return nil, errUnquantised
	}
	return p.op().Weights(), nil
}

// Candidates implements workload.Modelled.
func (p *problem) Candidates(gpu launch.GPU) []ops.Candidate { return p.Op().Candidates(gpu) }

// PlanOf implements workload.Modelled.
func (p *problem) PlanOf(gpu device.Launcher, pass ops.Pass) workload.Plan {
	op := p.op()
	op.MayRoundWeights = pass.RoundsWeightsTo8Bits
	weights := workload.WeightOperands(gpu, op.Weights())
	operands := slices.Concat(workload.Reads(p.activations()), weights[:1], []workload.Operand{workload.Writes(p.output())}, weights[1:])
	plan := workload.PlanOf(gpu, pass, operands, p.checker(check.RoundingOf(pass), check.Tolerance{}))
	if pass.Untimed == nil {
		return plan
	}
	writes := tensor.New(pass.Untimed.Writes.Name, tensor.U8, pass.Untimed.Writes.Bytes)
	return p.afterQuantiser(front.Step{Writes: []tensor.Spec{writes}, Run: device.OnGPU(gpu, pass.Untimed.Launch), Replaces: true}, plan)
}
