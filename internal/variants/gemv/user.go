package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// userProblem is the problem as one user's kernel sees it.
type userProblem struct {
	*problem
	// gathers says that the harness puts the activations in the weights' order.
	gathers bool
	// takesCodes and takesScales are whether the kernel names the quantiser's outputs.
	takesCodes, takesScales bool
	// These say whose scales it gets swizzled.
	swizzlesWeights, swizzlesActivations bool
}

var _ workload.WithUserPlans = (*problem)(nil)

// ForUserKernel implements workload.WithUserPlans.
func (p *problem) ForUserKernel(k workload.UserNeeds) (workload.UserProblem, error) {
	u := userProblem{problem: p, gathers: p.actOrder && !k.Names(order)}
	if p.quantisesActivations() {
		u.takesCodes, u.takesScales = k.Names(p.activationCodes().Name), k.Names(p.activationScales().Name)
	}
	if k.ScaleLayout == quant.Swizzled {
		u.swizzlesWeights = isBlockScales(p.weightScales())
		u.swizzlesActivations = u.takesScales && isBlockScales(p.activationScales())
	}
	switch {
	case k.ScaleLayout == quant.Swizzled && !u.swizzlesWeights && !u.swizzlesActivations:
		return nil, workload.Unsupported("it asks for swizzled scales, which only nvfp4, mxfp4 and mxfp8 have")
	case p.data == cancelling && k.Allows(result.SixteenBitSums):
		return nil, workload.Unsupported("16-bit sums cannot hold these partial sums")
	case p.gemmOnly && !u.takesCodes:
		return nil, workload.Unsupported("it takes no a_codes, so --stage gemm cannot leave its quantiser out")
	case u.gathers && (p.gemmOnly || p.ActQuant.Block() > 0):
		return nil, workload.Unsupported("the activations are quantised before act-order's gather, so it must take order and gather for itself")
	}
	return u, nil
}

// quantised lists the quantiser's outputs, which only a kernel that names one of them gets.
func (u userProblem) quantised() []tensor.Spec {
	if !u.takesCodes && !u.takesScales {
		return nil
	}
	if u.swizzlesActivations {
		return []tensor.Spec{u.activationCodes(), swizzledSpec(u.activationScales())}
	}
	return []tensor.Spec{u.activationCodes(), u.activationScales()}
}

func (u userProblem) Inputs() []tensor.Spec {
	inputs := slices.Concat(u.problem.Inputs(), u.quantised())
	for i, input := range inputs {
		if u.swizzlesWeights && input.Name == u.weightScales().Name {
			inputs[i] = swizzledSpec(input)
		}
	}
	return inputs
}

func (u userProblem) Activations() []tensor.Spec {
	return slices.Concat(u.problem.Activations(), u.quantised())
}

func (u userProblem) UserCheck(claims workload.Claims) workload.Check {
	return (&userJudge{problem: u.problem, takesCodes: u.takesCodes}).check(claims)
}

// Adapt implements workload.UserProblem. A row with one scale has the same codes in any order, so the gather can come first.
func (u userProblem) Adapt(plan workload.Plan) workload.Plan {
	if u.swizzlesWeights {
		plan = u.withSwizzledWeights(plan)
	}
	if u.swizzlesActivations {
		plan = u.afterQuantiser(u.swizzledCodesStep(), plan)
	} else if u.quantised() != nil {
		plan = u.afterQuantiser(u.codesStep(u.activationScales().Name), plan)
	}
	if u.gathers {
		plan = u.gatherStep().Timed(plan)
	}
	return plan
}
