package operators

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// opened is a request's case on a recorder.
type opened struct {
	sweep.Case
	workload.Problem
	workload *workload.Workload
	gpu      *recorder
}

func (r request) open(send sender) (o opened, err error) {
	o.workload, err = registry.Find(r.Workload)
	if err != nil {
		return o, err
	}
	cases, err := o.workload.Expand(r.Flags, false)
	if err != nil {
		return o, err
	}
	if len(cases) != 1 {
		return o, fmt.Errorf("give one value for each setting: these make %d cases", len(cases))
	}
	o.Case, o.gpu = cases[0], &recorder{facts: r.GPU, send: send, buffers: device.Buffers{}}
	o.Problem, err = o.workload.Open(o.Case, o.gpu, 0)
	if err != nil {
		return o, err
	}
	for _, spec := range o.Inputs() {
		o.gpu.declare(spec.Name, spec.Bytes())
	}
	return o, nil
}

// tuned is the likeliest plan, where the benchmark would hold a trial.
func (r request) tuned() (opened, workload.Plan, error) {
	o, err := r.open(nil)
	if err != nil {
		return o, workload.Plan{}, err
	}
	chosen, err := o.workload.Select([]string{"tuned"})
	if err != nil {
		return o, workload.Plan{}, err
	}
	plans, err := chosen[0].Plans(o.Problem, o.Case, o.gpu.Info())
	if err != nil {
		return o, workload.Plan{}, err
	}
	for _, operand := range plans[0].Operands {
		o.gpu.declare(operand.Name, operand.Bytes)
	}
	return o, plans[0], nil
}

// pass is the work of one call.
type pass struct {
	// Workspaces has the bytes of each. The other operands are the packed weights, the activations and the outputs.
	Workspaces map[string]int64 `json:"workspaces"`
	Calls      []call           `json:"calls"`
}

func (r request) plan() (pass, error) {
	o, plan, err := r.tuned()
	if err != nil {
		return pass{}, err
	}
	if err := plan.Run(o.gpu.buffers); err != nil {
		return pass{}, err
	}
	p := pass{Workspaces: map[string]int64{}, Calls: o.gpu.calls}
	for _, operand := range plan.Operands {
		switch operand.Role {
		case workload.Workspace:
			p.Workspaces[operand.Name] = operand.Bytes
		case workload.InPlace:
			p.readFromSource(operand)
		case workload.Input, workload.Output:
		}
	}
	return p, nil
}

// readFromSource leaves the input of an in-place kernel as it is. Such a kernel reads through a field of that name.
func (p pass) readFromSource(operand workload.Operand) {
	for _, c := range p.Calls {
		for i, gap := range c.Pointers {
			if gap.Field == operand.Source {
				c.Pointers[i].Value.Operand = operand.Source
			}
		}
	}
}

func (o opened) weightsAmong(operands []workload.Operand) map[string]int64 {
	bytes := map[string]int64{}
	for _, operand := range operands {
		isActivation := slices.ContainsFunc(o.Activations(), func(spec tensor.Spec) bool { return spec.Name == operand.Name })
		if operand.Role == workload.Input && !isActivation {
			bytes[operand.Name] = operand.Bytes
		}
	}
	return bytes
}

// packing is the work, done once, that makes a pass's weights from the problem's.
type packing struct {
	LayoutVersion int `json:"layout_version"`
	// Sources has the bytes of each of the problem's weights, and Weights those of the pass's.
	Sources map[string]int64  `json:"sources"`
	Weights map[string]int64  `json:"weights"`
	Calls   []call            `json:"calls"`
	Params  map[string]string `json:"params"`
	// DTypeDependent locates such bytes in each packed operand, or in each expert's part of it.
	DTypeDependent map[string]weights.Strided `json:"dtype_dependent"`
}

type withPackedWeights interface {
	PackedShapes() map[string]weights.Shape
}

func (o opened) dtypeDependent() map[string]weights.Strided {
	spans := map[string]weights.Strided{}
	if p, isPacked := o.Problem.(withPackedWeights); isPacked {
		for name, s := range p.PackedShapes() {
			spans[name] = weights.Pack(s).DTypeDependent()
		}
	}
	return spans
}

// anyGPU stands in where there may be none. The layout is the same on all.
var anyGPU = launch.GPU{
	Capability: launch.Turing, Arch: launch.Turing, SMs: 1, ThreadsPerSM: 1024, BlocksPerSM: 16, SharedBytesPerSM: 64 << 10, SharedBytesPerBlock: 64 << 10,
}

func (r request) pack() (packing, error) {
	r.GPU = anyGPU
	o, plan, err := r.tuned()
	if err != nil {
		return packing{}, err
	}
	for _, operand := range plan.Operands {
		if operand.Prepare == nil {
			continue
		}
		if err := operand.Prepare(o.gpu.buffers); err != nil {
			return packing{}, err
		}
	}
	return packing{
		LayoutVersion: weights.LayoutVersion, Sources: o.weightsAmong(workload.Reads(o.Inputs()...)), Weights: o.weightsAmong(plan.Operands),
		Calls: o.gpu.calls, Params: o.Map(), DTypeDependent: o.dtypeDependent(),
	}, nil
}

// probes are the calls that the driver is asked about, for the facts that are no attribute of a device.
func (r request) probes() (p pass, _ error) {
	for _, l := range r.GPU.ClusterProbes() {
		c, err := callOf(l)
		if err != nil {
			return p, err
		}
		p.Calls = append(p.Calls, c)
	}
	return p, nil
}
