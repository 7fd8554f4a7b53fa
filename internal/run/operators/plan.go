package operators

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// open opens the request's one case as a problem of type P. Opening allocates nothing, so the CPU device can stand in
// for any GPU.
func open[P workload.Problem](r request) (c sweep.Case, problem P, err error) {
	w, err := registry.Find(r.Workload)
	if err != nil {
		return c, problem, err
	}
	cases, err := w.Expand(r.Flags, false)
	if err != nil {
		return c, problem, err
	}
	if len(cases) != 1 {
		return c, problem, fmt.Errorf("give one value for each flag: these make %d cases", len(cases))
	}
	opened, err := w.Open(cases[0], device.NewCPU(), 0)
	problem, suits := opened.(P)
	if err == nil && !suits {
		err = fmt.Errorf("the workload %s has no answer to %q", w.Name, r.Ask)
	}
	return cases[0], problem, err
}

// pass is the launches of one operator call.
type pass struct {
	// Workspaces gives each workspace's size in bytes. The other operands are the packed weights, the activations and
	// the outputs.
	Workspaces map[string]int64 `json:"workspaces"`
	Calls      []call           `json:"calls"`
}

func (r request) plan() (pass, error) {
	_, operator, err := open[workload.Operator](r)
	if err != nil {
		return pass{}, err
	}
	return passOf(operator.TunedPass(r.GPU))
}

func passOf(planned ops.Pass) (p pass, err error) {
	p.Workspaces = map[string]int64{}
	for _, w := range planned.Workspaces {
		p.Workspaces[w.Name] = w.Bytes
	}
	p.Calls, err = callsOf(planned.Launches)
	return p, err
}

// packing is the one-time repack of a problem's weights into the tuned kernels' layout. It is the same on every GPU.
type packing struct {
	LayoutVersion int `json:"layout_version"`
	// Sources and Weights give each weight tensor's size in bytes, before and after the repack.
	Sources map[string]int64  `json:"sources"`
	Weights map[string]int64  `json:"weights"`
	Calls   []call            `json:"calls"`
	Params  map[string]string `json:"params"`
	// DTypeDependent locates the bytes that differ between f16 and bf16 in each packed operand, or in each expert's
	// part of one.
	DTypeDependent map[string]pack.Strided `json:"dtype_dependent"`
	// TileRows is set for a linear layer, so that Python can join the columns of several.
	TileRows []pack.Strided `json:"tile_rows"`
}

// weightBytes gives the size of each of a problem's inputs, except the activations.
func weightBytes(problem workload.Problem) map[string]int64 {
	bytes := map[string]int64{}
	for _, spec := range problem.Inputs() {
		bytes[spec.Name] = spec.Bytes()
	}
	for _, spec := range problem.Activations() {
		delete(bytes, spec.Name)
	}
	return bytes
}

func (r request) pack() (packing, error) {
	c, layer, err := open[workload.QuantisedLayer](r)
	if err != nil {
		return packing{}, err
	}
	weights, err := layer.TunedWeights()
	if err != nil {
		return packing{}, err
	}
	p := packing{
		LayoutVersion: pack.LayoutVersion, Sources: weightBytes(layer), Weights: map[string]int64{}, Params: c.Map(),
		DTypeDependent: map[string]pack.Strided{},
	}
	if l, isLinear := layer.(linear); isLinear {
		p.TileRows = l.Op().TileRows()
	}
	var launches []launch.Launch
	for _, w := range weights {
		p.Weights[w.Name] = w.Bytes
		if w.Repack != nil {
			launches, p.DTypeDependent[w.Name] = append(launches, w.Repack()...), w.DTypeDependent
		}
	}
	p.Calls, err = callsOf(launches)
	return p, err
}

// probes returns the launches whose cluster occupancy Python must query, as no device attribute gives it.
func (r request) probes() (p pass, err error) {
	p.Calls, err = callsOf(r.GPU.ClusterProbes())
	return p, err
}
