package userkernel

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// arguments are the keyword arguments of run or prepare.
type arguments struct {
	Tensors map[string]tensor.Spec `json:"tensors"`
	Values  map[string]any         `json:"values"`
	// Swept holds text, which the Python host parses as literals.
	Swept map[string]string `json:"swept"`
}

// preparedValues describes what prepare returned: each tensor's size in bytes, and the names of the other values.
type preparedValues struct {
	Sizes  map[string]int64
	Others []string
	// key identifies these values in the Python host.
	key string
}

func (p *preparedValues) names() []string {
	return slices.AppendSeq(slices.Clone(p.Others), maps.Keys(p.Sizes))
}

func (p *preparedValues) source(name string) string { return "prepared " + name + " " + p.key }

// match binds a function's parameters by name to the tensors and the case's variables. The names that prepare
// returned shadow both, and Python supplies their values.
func (s *scope) match(function string, takes *signature, tensors []tensor.Spec, returned []string) (arguments, error) {
	args := arguments{map[string]tensor.Spec{}, map[string]any{}, map[string]string{}}
	wanted := func(name string) bool { return takes.takes(name) && !slices.Contains(returned, name) }
	known := slices.AppendSeq(slices.Clone(returned), maps.Keys(s.names))
	for name, value := range s.names {
		if wanted(name) {
			args.Values[name] = value
			if x, isFloat := value.(float32); isFloat { // JSON's 10 would be an int in Python
				args.Values[name] = json.Number(strconv.FormatFloat(float64(x), 'e', -1, 32))
			}
		}
	}
	for _, each := range s.swept {
		if wanted(each.name) {
			args.Swept[each.name] = each.value
		}
	}
	for _, spec := range tensors {
		known = append(known, spec.Name)
		if wanted(spec.Name) {
			args.Tensors[spec.Name] = spec
			delete(args.Values, spec.Name) // quantize has both a parameter and a tensor named amax
		}
	}
	for _, name := range takes.Required {
		if !slices.Contains(known, name) {
			slices.Sort(known)
			return args, fmt.Errorf("%s takes %s, and there is none for it in this case, only %s", function, name, strings.Join(slices.Compact(known), ", "))
		}
	}
	return args, nil
}

// scriptPlan is a Python file's plan for one configuration.
type scriptPlan struct {
	*scope
	passes  *scriptPasses
	problem workload.Problem
	offered []workload.Operand
	// buffers maps each tensor's name to its operand.
	buffers map[string]string
}

// planScript completes the plan of a Python file. If the file has prepare, the operands are known only once that has run.
func (f *file) planScript(plan *workload.Plan, s *scope, problem workload.Problem, buffers map[string]string, zero func(device.Buffers) error) {
	p := &scriptPlan{s, &scriptPasses{script: f.script, swept: s.swept, zero: zero}, problem, plan.Operands, buffers}
	plan.Run, plan.Check, plan.Framework = p.passes.run, p.passes.checking(plan.Check), p.passes
	var err error
	if f.script.Prepare == nil {
		plan.Operands, err = p.bind(&preparedValues{})
	} else {
		plan.Prepare = p.prepare
	}
	if s.err == nil {
		s.err = err
	}
}

func (p *scriptPlan) weights() []tensor.Spec {
	return slices.DeleteFunc(slices.Clone(p.problem.Inputs()), func(input tensor.Spec) bool {
		return slices.ContainsFunc(p.problem.Activations(), func(activation tensor.Spec) bool { return activation.Name == input.Name })
	})
}

func (p *scriptPlan) prepare(inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) ([]workload.Operand, error) {
	script := p.passes.script
	args, err := p.match("prepare", script.Prepare, p.weights(), nil)
	if err != nil {
		return nil, fmt.Errorf("%w: it sees the weights, and no activations", err)
	}
	key := fmt.Sprint(script.path, args.Swept)
	if script.prepared[key] == nil {
		made, err := p.callPrepare(key, args, inputs, alloc)
		if err != nil {
			return nil, err
		}
		script.prepared[key] = made
	}
	return p.bind(script.prepared[key])
}

func (p *scriptPlan) callPrepare(key string, args arguments, inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) (*preparedValues, error) {
	script, made := p.passes.script, &preparedValues{key: key}
	lent := map[string]uint64{}
	for name := range args.Tensors {
		lent[name] = inputs[name].Address()
	}
	call := python.Args{"path": script.path, "key": key, "arguments": args, "addresses": lent}
	if err := script.loader.compiling("prepare", "prepare", call, made); err != nil {
		return nil, err
	}
	for _, output := range p.problem.Outputs() {
		if slices.Contains(made.names(), output.Name) {
			return nil, fmt.Errorf("prepare returns %s, which is the name of an output", output.Name)
		}
	}
	places := map[string]uint64{}
	for name, bytes := range made.Sizes {
		if !script.Run.takes(name) {
			continue
		}
		b, err := alloc(made.source(name), bytes)
		if err != nil {
			return nil, err
		}
		places[name] = b.Address()
	}
	return made, script.loader.host.Call("store", python.Args{"key": key, "addresses": places}, nil)
}

// bind tells Python how to call run, and returns the operands of a pass.
func (p *scriptPlan) bind(prepared *preparedValues) ([]workload.Operand, error) {
	script := p.passes.script
	tensors := slices.Concat(p.problem.Inputs(), p.problem.Outputs())
	for _, o := range p.offered {
		if o.Role == workload.Workspace {
			tensors = append(tensors, tensor.New(o.Name, tensor.U8, o.Bytes))
		}
	}
	args, err := p.match("run", script.Run, tensors, prepared.names())
	if err != nil {
		return nil, err
	}
	taken := slices.Sorted(maps.Keys(args.Tensors))
	outputs := []string{}
	for _, output := range p.problem.Outputs() {
		args.Tensors[output.Name], outputs = output, append(outputs, output.Name)
	}
	p.passes.outputs, p.passes.buffers = outputs, map[string]string{}
	for name := range args.Tensors {
		p.passes.buffers[name] = p.buffers[name]
	}
	operands := withoutUnread(p.offered, slices.Collect(maps.Values(p.passes.buffers)))
	for _, name := range slices.Sorted(slices.Values(prepared.names())) {
		if !script.Run.takes(name) {
			continue
		}
		taken = append(taken, name)
		if bytes, isTensor := prepared.Sizes[name]; isTensor {
			p.passes.buffers[name] = "prepared " + name
			operands = append(operands, workload.Operand{Name: "prepared " + name, Role: workload.Input, Bytes: bytes, Source: prepared.source(name)})
		}
	}
	p.passes.notes = p.noteUnnamedWeights(prepared, args)
	call := python.Args{"path": script.path, "key": prepared.key, "arguments": args, "taken": append([]string{}, taken...), "outputs": outputs}
	return operands, script.loader.host.Call("bind", call, &p.passes.number)
}

// noteUnnamedWeights explains the peak of a run whose **kwargs hold the original weights beside the prepared ones.
func (p *scriptPlan) noteUnnamedWeights(prepared *preparedValues, args arguments) []string {
	var unnamed []string
	for _, weight := range p.weights() {
		if _, isPassed := args.Tensors[weight.Name]; isPassed && !p.passes.script.Run.names(weight.Name) {
			unnamed = append(unnamed, weight.Name)
		}
	}
	if len(unnamed) == 0 || len(prepared.Sizes)+len(prepared.Others) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("run may read its **kwargs, so its peak counts %s as well as what `prepare` returns; name only the parameters that it uses",
		strings.Join(unnamed, ", "))}
}
