package userkernel

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// The buffers that a kernel may ask for.
const (
	workspace, prepared = "workspace", "prepared"
	maxBufferBytes      = 1 << 42
)

// plans returns a plan for each configuration, or an error if none of them can run.
func (f *file) plans(problem workload.Problem, scopes []*scope) ([]workload.Plan, error) {
	if f.loadErr != nil {
		return nil, f.loadErr
	}
	if f.loader != nil && f.kind() != library && f.kind() != script {
		var needed []settings
		for _, s := range scopes {
			if s.applies() {
				needed = append(needed, s.swept)
			}
		}
		if err := f.loadModules(needed); err != nil {
			return nil, err
		}
	}
	plans := make([]workload.Plan, len(scopes))
	for i, s := range scopes {
		plans[i] = f.plan(problem, s)
	}
	if slices.ContainsFunc(plans, func(plan workload.Plan) bool { return plan.Unfit == nil }) {
		return plans, nil
	}
	first := scopes[slices.IndexFunc(scopes, (*scope).mayApply)]
	if len(first.swept) > 0 {
		return nil, fmt.Errorf("no configuration can run; with %s: %w", first.swept, first.err)
	}
	return nil, first.err
}

func (f *file) plan(problem workload.Problem, s *scope) workload.Plan {
	plan := workload.Plan{Source: f.source()}
	if !s.isOnly {
		plan.Config, plan.Swept = s.swept.String(), len(s.swept) > 0
	}
	if !s.mayApply() {
		plan.Unfit = workload.Unsupported("it requires " + f.Directives["requires"])
		return plan
	}
	inputs, adapt := problem.Inputs(), func(plan workload.Plan) workload.Plan { return plan }
	if adapter, adapts := problem.(workload.WithUserPlans); adapts {
		own, err := adapter.ForUserKernel(workload.UserNeeds{
			Claims: f.claims(), Names: func(name string) bool { return f.asksFor(s, name) }, NamesAny: f.kind() == script && f.script == nil,
		})
		if err != nil {
			s.err = cmp.Or(s.err, err)
			plan.Unfit = s.err
			return plan
		}
		problem, adapt = own, own.Adapt
	}
	plan.Claims, plan.Check = f.claims(), problem.UserCheck(f.claims())
	var tensors map[string]string
	plan.Operands, tensors = s.operands(problem)
	zero := f.zeroing(s.zeroed(plan.Operands))
	var description string
	switch f.kind() {
	case script:
		description = cmp.Or(builtinConfigs[f.Builtin], "Python")
		if f.script != nil {
			f.planScript(&plan, s, problem, tensors, zero)
		}
	case library:
		description = "a shared library"
		f.planLibrary(&plan, s, inputs, tensors)
	default:
		description = f.planLaunch(&plan, s, tensors)
	}
	plan.Config = cmp.Or(plan.Config, description)
	if f.tolerance() > 0 {
		plan.Config += fmt.Sprintf(", with its own tolerance of %g", f.tolerance())
	}
	call := plan.Run
	plan.Run = func(b device.Buffers) error {
		if err := zero(b); err != nil {
			return err
		}
		return call(b)
	}
	plan = adapt(plan)
	plan.Unfit = s.err
	return plan
}

// asksFor reports whether the name is an argument of the kernel or of its prepare step. A Python file that is not yet
// imported may ask for any.
func (f *file) asksFor(s *scope, name string) bool {
	if f.kind() == script {
		return f.script == nil || f.script.Run.names(name) || f.script.Prepare.names(name)
	}
	return slices.ContainsFunc(slices.Concat(s.list("args"), s.list("prepare-args")), func(e ast.Expr) bool { return bareName(e) == name })
}

// zeroing returns the memsets that start each pass, for the `zeroed` directive.
func (f *file) zeroing(names []string) func(device.Buffers) error {
	return func(b device.Buffers) error {
		for _, name := range names {
			if err := f.loader.Device.Set(b[name], 0); err != nil {
				return err
			}
		}
		return nil
	}
}

// withoutUnread leaves out the inputs that no pass reads, such as weights that were repacked. They do not count
// towards the kernel's peak memory.
func withoutUnread(offered []workload.Operand, read []string) []workload.Operand {
	return slices.DeleteFunc(slices.Clone(offered), func(o workload.Operand) bool {
		return o.Role == workload.Input && !slices.Contains(read, o.Name)
	})
}

// operands lists every buffer that the kernel may use, and maps each tensor name to its buffer. An in-place
// kernel's input maps to the output.
func (s *scope) operands(problem workload.Problem) (operands []workload.Operand, tensors map[string]string) {
	inputs, outputs := problem.Inputs(), problem.Outputs()
	tensors = map[string]string{}
	if s.Directives["in-place"] == "yes" {
		if len(inputs) != 1 || len(outputs) != 1 || inputs[0].DType != outputs[0].DType || inputs[0].Bytes() != outputs[0].Bytes() {
			s.fail("in-place", errors.New("this workload's output cannot take the place of its input"))
		}
		operands, tensors[inputs[0].Name] = []workload.Operand{workload.Overwrites(inputs[0], outputs[0])}, outputs[0].Name
	} else {
		operands = workload.Reads(inputs...)
		for _, output := range outputs {
			operands = append(operands, workload.Writes(output))
		}
	}
	// A size of 0 still gets a buffer, so that its name is defined in every case.
	if s.Directives[workspace] != "" {
		operands = append(operands, workload.Scratch(workspace, max(s.numbers(workspace, 0, maxBufferBytes)[0], 1))...)
	}
	if s.Directives[prepared] != "" {
		operands = append(operands, workload.Prepared(prepared, max(s.numbers(prepared, 0, maxBufferBytes)[0], 1), nil))
	}
	for _, operand := range operands {
		tensors[operand.Name] = operand.Name
	}
	return operands, tensors
}

func (s *scope) zeroed(operands []workload.Operand) (names []string) {
	for _, e := range s.list("zeroed") {
		name := bareName(e)
		writable := func(o workload.Operand) bool { return o.Name == name && o.Source == "" }
		names = append(names, name)
		if !slices.ContainsFunc(operands, writable) {
			s.fail("zeroed", errors.New("only outputs and the workspace can be zeroed"))
		}
	}
	return names
}
