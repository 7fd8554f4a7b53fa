// Package front puts work on the activations, such as quantising them, in front of a plan that knows nothing of it.
package front

import (
	"fmt"
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Step is work on the activations that comes before each pass of a plan.
type Step struct {
	// Reads begins with the activations. What it writes takes the place of any operands of those names.
	Reads, Writes []tensor.Spec
	Run           func(device.Buffers) error
	// Replaces says that the plan sees the first of Writes as the activations.
	Replaces bool
}

// Timed runs the step within each pass.
func (s Step) Timed(plan workload.Plan) workload.Plan {
	added := workload.Reads(s.Reads...)
	for _, spec := range s.Writes {
		added = append(added, workload.Scratch(spec.Name, spec.Bytes())...)
	}
	return withStarter(withOperands(plan, nil, added), func(b device.Buffers) (device.Buffers, error) { return s.seenAfter(b), s.Run(b) })
}

// Untimed runs the step when the activations are drawn. An operand is prepared alone, so one holds all that the step writes.
func (s Step) Untimed(plan workload.Plan) workload.Plan {
	const name, alignment = "untimed", 256
	var bytes int64
	var offsets []int64
	var dropped []string
	for _, spec := range s.Writes {
		start := tensor.RoundUp(bytes, alignment)
		offsets, dropped, bytes = append(offsets, start), append(dropped, spec.Name), start+spec.Bytes()
	}
	if bytes = tensor.RoundUp(bytes, alignment); s.Replaces {
		dropped = append(dropped, s.Reads[0].Name)
	}
	withParts := func(b device.Buffers, whole device.Buffer) device.Buffers {
		b = maps.Clone(b)
		for i, spec := range s.Writes {
			b[spec.Name] = whole.Slice(offsets[i], spec.Bytes())
		}
		return b
	}
	// Plans may share a source of one size, as each fills it before its own passes.
	operand := workload.Operand{Name: name, Role: workload.Input, Bytes: bytes, Source: fmt.Sprint(name, bytes), PerPass: true}
	operand.Prepare = func(sources device.Buffers) error {
		passes := sources[s.Reads[0].Name].Size() / s.Reads[0].Bytes()
		for pass := range passes {
			b := withParts(sources, sources[operand.Source].Slice(pass*bytes, bytes))
			b[s.Reads[0].Name] = sources[s.Reads[0].Name].Split(passes).At(pass)
			if err := s.Run(b); err != nil {
				return err
			}
		}
		return nil
	}
	return withStarter(withOperands(plan, dropped, []workload.Operand{operand}), func(b device.Buffers) (device.Buffers, error) {
		return s.seenAfter(withParts(b, b[name])), nil
	})
}

func (s Step) seenAfter(b device.Buffers) device.Buffers {
	if s.Replaces {
		b = maps.Clone(b)
		b[s.Reads[0].Name] = b[s.Writes[0].Name]
	}
	return b
}

// withOperands drops a plan's operands by name, and adds or replaces others.
func withOperands(plan workload.Plan, dropped []string, added []workload.Operand) workload.Plan {
	return ChangeOperands(plan, func(operands []workload.Operand) []workload.Operand {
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

// ChangeOperands also reaches those that are known only once the plan is prepared.
func ChangeOperands(plan workload.Plan, change func([]workload.Operand) []workload.Operand) workload.Plan {
	plan.Operands = change(plan.Operands)
	if prepare := plan.Prepare; prepare != nil {
		plan.Prepare = func(inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) ([]workload.Operand, error) {
			operands, err := prepare(inputs, alloc)
			return change(operands), err
		}
	}
	return plan
}

// starter starts a pass, and returns the operands as the plan is to see them.
type starter func(device.Buffers) (device.Buffers, error)

func withStarter(plan workload.Plan, start starter) workload.Plan {
	if plan.Framework != nil {
		plan.Framework = startedFramework{plan.Framework, start}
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

// startedFramework starts the passes that do not go through a plan's Run.
type startedFramework struct {
	workload.Framework
	start starter
}

func (f startedFramework) WarmUp(b device.Buffers) ([]string, error) {
	b, err := f.start(b)
	if err != nil {
		return nil, err
	}
	return f.Framework.WarmUp(b)
}

func (f startedFramework) Memory(b device.Buffers) (kept, temporary int64, err error) {
	b, err = f.start(b)
	if err != nil {
		return 0, 0, err
	}
	return f.Framework.Memory(b)
}
