package gemv

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// frontStep is work on the activations that comes before each pass of a plan.
type frontStep struct {
	// reads begins with the activations. What it writes takes the place of any operands of those names.
	reads, writes []tensor.Spec
	run           func(device.Buffers) error
	// replacesA says that the plan sees the first of writes as a.
	replacesA bool
}

// timed runs the step within each pass.
func (s frontStep) timed(plan workload.Plan) workload.Plan {
	added := workload.Reads(s.reads...)
	for _, spec := range s.writes {
		added = append(added, workload.Scratch(spec.Name, spec.Bytes())...)
	}
	return withFront(withOperands(plan, nil, added), func(b device.Buffers) (device.Buffers, error) { return s.seenAfter(b), s.run(b) })
}

// untimed runs the step when the activations are drawn. An operand is prepared alone, so one holds all that the step writes.
func (s frontStep) untimed(plan workload.Plan) workload.Plan {
	const name, alignment = "untimed", 256
	var bytes int64
	var offsets []int64
	var dropped []string
	for _, spec := range s.writes {
		start := tensor.RoundUp(bytes, alignment)
		offsets, dropped, bytes = append(offsets, start), append(dropped, spec.Name), start+spec.Bytes()
	}
	if bytes = tensor.RoundUp(bytes, alignment); s.replacesA {
		dropped = append(dropped, "a")
	}
	withParts := func(b device.Buffers, whole device.Buffer) device.Buffers {
		b = maps.Clone(b)
		for i, spec := range s.writes {
			b[spec.Name] = whole.Slice(offsets[i], spec.Bytes())
		}
		return b
	}
	// Plans may share a source of one size, as each fills it before its own passes.
	operand := workload.Operand{Name: name, Role: workload.Input, Bytes: bytes, Source: fmt.Sprint(name, bytes), PerPass: true}
	operand.Prepare = func(sources device.Buffers) error {
		passes := sources["a"].Size() / s.reads[0].Bytes()
		for pass := range passes {
			b := withParts(sources, sources[operand.Source].Slice(pass*bytes, bytes))
			b["a"] = sources["a"].Split(passes).At(pass)
			if err := s.run(b); err != nil {
				return err
			}
		}
		return nil
	}
	return withFront(withOperands(plan, dropped, []workload.Operand{operand}), func(b device.Buffers) (device.Buffers, error) {
		return s.seenAfter(withParts(b, b[name])), nil
	})
}

func (s frontStep) seenAfter(b device.Buffers) device.Buffers {
	if s.replacesA {
		b = maps.Clone(b)
		b["a"] = b[s.writes[0].Name]
	}
	return b
}

// withOperands drops a plan's operands by name, and adds or replaces others.
func withOperands(plan workload.Plan, dropped []string, added []workload.Operand) workload.Plan {
	return changeOperands(plan, func(operands []workload.Operand) []workload.Operand {
		operands = slices.DeleteFunc(slices.Clone(operands), func(o workload.Operand) bool { return slices.Contains(dropped, o.Name) })
		for _, o := range added {
			if i := slices.IndexFunc(operands, func(own workload.Operand) bool { return own.Name == o.Name }); i >= 0 {
				operands[i] = o
			} else {
				operands = append(operands, o)
			}
		}
		return operands
	})
}

// changeOperands also reaches those that are known only once the plan is prepared.
func changeOperands(plan workload.Plan, change func([]workload.Operand) []workload.Operand) workload.Plan {
	plan.Operands = change(plan.Operands)
	if prepare := plan.Prepare; prepare != nil {
		plan.Prepare = func(inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) ([]workload.Operand, error) {
			operands, err := prepare(inputs, alloc)
			return change(operands), err
		}
	}
	return plan
}

// front starts a pass, and returns the operands as the plan is to see them.
type front func(device.Buffers) (device.Buffers, error)

func withFront(plan workload.Plan, start front) workload.Plan {
	if plan.Framework != nil {
		plan.Framework = frameworkWithFront{plan.Framework, start}
	}
	run := plan.Run
	plan.Run = func(b device.Buffers) error {
		b, err := start(b)
		if err != nil {
			return err
		}
		return run(b)
	}
	return plan
}

// frameworkWithFront starts the passes that do not go through a plan's Run.
type frameworkWithFront struct {
	workload.Framework
	start front
}

func (f frameworkWithFront) WarmUp(b device.Buffers) ([]string, error) {
	b, err := f.start(b)
	if err != nil {
		return nil, err
	}
	return f.Framework.WarmUp(b)
}

func (f frameworkWithFront) Memory(b device.Buffers) (kept, temporary int64, err error) {
	b, err = f.start(b)
	if err != nil {
		return 0, 0, err
	}
	return f.Framework.Memory(b)
}

// onPlainRows makes a variant that takes 16-bit activations in the weights' order take any case.
func onPlainRows(plansOf func(*problem) ([]workload.Plan, error)) func(*problem) ([]workload.Plan, error) {
	return func(p *problem) ([]workload.Plan, error) {
		plans, err := plansOf(p)
		for i := range plans {
			if p.actOrder {
				plans[i] = p.gatherStep().timed(plans[i])
			}
			if p.quantisesActivations() {
				plans[i] = p.afterQuantiser(p.valuesStep(), plans[i])
			}
		}
		return plans, err
	}
}
