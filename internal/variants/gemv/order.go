package gemv

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// Act-order scatters each group's weights along K. They are sorted by group once, so that every kernel can take
// them, and each pass then gathers its activations into the same order.
const (
	order, gathered = gemm.Order, gemm.Gathered
	// referenceGathered is the reference's own copy of gathered.
	referenceGathered = "reference gathered"
)

// actOrder is the parameter of such a case. Any other leaves it out, so that its rows have the names they always had.
var actOrder = sweep.P("act-order", "yes")

func (s shape) order() tensor.Spec { return tensor.New(order, tensor.I32, s.K) }

func (p *problem) synthesiseOrder() []uint32 {
	places, random := make([]uint32, p.K), synth.New(p.seed, order)
	for k := range places {
		places[k] = uint32(k)
	}
	slices.SortStableFunc(places, func(a, b uint32) int { return cmp.Compare(random.Bits(int64(a)), random.Bits(int64(b))) })
	return places
}

// gather puts so many rows of activations into the weights' order.
func (p *problem) gather(b device.Buffers, from kernels.Pointer, to string, rows int64) error {
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return gpu.Launch(b, gemm.Gather(from, kernels.At(to), rows, p.K))
	}
	a, sorted, places := tensor.View[uint16](b.From(from).Bytes()), tensor.View[uint16](b[to].Bytes()), tensor.View[uint32](b[order].Bytes())
	for row := range rows {
		for k, place := range places {
			sorted[row*p.K+int64(k)] = a[row*p.K+int64(place)]
		}
	}
	return nil
}

// afterGather is the plan with the gather before each pass, whose result it then sees as a.
func (p *problem) afterGather(plan workload.Plan) workload.Plan {
	plan.Operands = p.withGatherOperands(plan.Operands)
	if prepare := plan.Prepare; prepare != nil {
		plan.Prepare = func(inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) ([]workload.Operand, error) {
			operands, err := prepare(inputs, alloc)
			return p.withGatherOperands(operands), err
		}
	}
	if plan.Framework != nil {
		plan.Framework = gatheringFramework{plan.Framework, p}
	}
	run := plan.Run
	plan.Run = func(b device.Buffers) error {
		b, err := p.gatherPass(b)
		if err != nil {
			return err
		}
		return run(b)
	}
	return plan
}

// gatherPass gives a pass's operands with the gathered rows in the place of a.
func (p *problem) gatherPass(b device.Buffers) (device.Buffers, error) {
	seen := maps.Clone(b)
	seen["a"] = b[gathered]
	return seen, p.gather(b, kernels.At("a"), gathered, p.batch)
}

// gatheringFramework gathers before the passes that do not go through a plan's Run.
type gatheringFramework struct {
	workload.Framework
	problem *problem
}

func (f gatheringFramework) WarmUp(b device.Buffers) ([]string, error) {
	b, err := f.problem.gatherPass(b)
	if err != nil {
		return nil, err
	}
	return f.Framework.WarmUp(b)
}

func (f gatheringFramework) Memory(b device.Buffers) (kept, temporary int64, err error) {
	b, err = f.problem.gatherPass(b)
	if err != nil {
		return 0, 0, err
	}
	return f.Framework.Memory(b)
}

func (p *problem) withGatherOperands(operands []workload.Operand) []workload.Operand {
	lacking := slices.DeleteFunc(workload.Reads(p.activations(), p.order()), func(input workload.Operand) bool {
		return slices.ContainsFunc(operands, func(o workload.Operand) bool { return o.Name == input.Name })
	})
	return slices.Concat(operands, lacking, workload.Scratch(gathered, p.activations().Bytes()))
}

// gathering makes a variant's plans take act-order weights.
func gathering(plansOf func(*problem) ([]workload.Plan, error)) func(*problem) ([]workload.Plan, error) {
	return func(p *problem) ([]workload.Plan, error) {
		plans, err := plansOf(p)
		for i := range plans {
			if p.actOrder {
				plans[i] = p.afterGather(plans[i])
			}
		}
		return plans, err
	}
}

var _ workload.WithUserPlans = (*problem)(nil)

// AdaptUserPlan does the same for a user's kernel, unless that asks for order, and so gathers for itself.
func (p *problem) AdaptUserPlan(plan workload.Plan, asksFor func(string) bool) workload.Plan {
	if !p.actOrder || asksFor(order) {
		return plan
	}
	return p.afterGather(plan)
}
