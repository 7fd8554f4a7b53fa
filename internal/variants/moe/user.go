package moe

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/front"
)

// userProblem is the problem as one user's kernel sees it.
type userProblem struct {
	*problem
	// quantiser is set for a kernel that names x_codes or x_scales.
	quantiser  front.Step
	takesCodes bool
}

var _ workload.WithUserPlans = (*problem)(nil)

// ForUserKernel implements workload.WithUserPlans.
func (p *problem) ForUserKernel(k workload.UserNeeds) (workload.UserProblem, error) {
	if !p.GLU.HasGate() && !k.NamesAny && slices.ContainsFunc(p.Gate.Stacks(), func(spec tensor.Spec) bool { return k.Names(spec.Name) }) {
		return nil, workload.Unsupported("it takes a gate, and " + p.GLU.Name + " has none")
	}
	for _, order := range p.Orders() {
		if !k.Names(order.Name) {
			return nil, workload.Unsupported("act-order needs it to take " + order.Name + ", and gather for itself")
		}
	}
	u := userProblem{problem: p}
	if !p.quantisesActivations() {
		return u, nil
	}
	codes, scales := p.ActQuant().Codes(input, p.Tokens, p.Hidden), p.ActQuant().Scales(input, p.Tokens, p.Hidden)
	if u.takesCodes = k.Names(codes.Name); u.takesCodes || k.Names(scales.Name) {
		u.quantiser = front.Codes(p.dev, p.ActQuant(), p.Activations()[0], scales.Name)
	}
	return u, nil
}

func (u userProblem) Inputs() []tensor.Spec {
	return slices.Concat(u.problem.Inputs(), u.quantiser.Writes)
}

func (u userProblem) Activations() []tensor.Spec {
	return slices.Concat(u.problem.Activations(), u.quantiser.Writes)
}

func (u userProblem) UserCheck(claims workload.Claims) workload.Check {
	return u.userCheck(claims, u.takesCodes)
}

// Adapt implements workload.UserProblem.
func (u userProblem) Adapt(plan workload.Plan) workload.Plan {
	if u.quantiser.Run == nil {
		return plan
	}
	return u.quantiser.Timed(plan)
}
