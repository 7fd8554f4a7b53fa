package custom

import (
	"errors"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// Loaded is a kernel in its worker, with the definition of its workload and the baseline to time beside it.
type Loaded struct {
	*userkernel.Loaded
	loader     *userkernel.Loader
	definition *workload.Definition
	// baseline is nil if it is the kernel.
	baseline *userkernel.Loaded
}

// Load imports the definition, and then loads a kernel of that workload.
func Load(loader *userkernel.Loader, g userkernel.Group) (_ *Loaded, err error) {
	l := &Loaded{loader: loader, definition: g[0].Definition}
	if err := l.call("define", python.Args{"path": absolute(l.definition.Path), "source": l.definition.Text, "outline": false}, nil); err != nil {
		return nil, err
	}
	if g.Name() != userkernel.Reference {
		if l.baseline, err = loader.Load(userkernel.BuiltinOf(l.definition, userkernel.Reference)); err != nil {
			return nil, err
		}
	}
	l.Loaded, err = loader.Load(g)
	return l, err
}

func (l *Loaded) call(method string, args python.Args, result any) error {
	return l.loader.CallPython(l.definition.Path, "custom."+method, args, result)
}

// Release implements isolate.Kernel.
func (l *Loaded) Release() error {
	if l.baseline == nil {
		return l.Loaded.Release()
	}
	return errors.Join(l.Loaded.Release(), l.baseline.Release())
}

// Workload implements isolate.Definer. Its problems can run, one at a time.
func (l *Loaded) Workload() *workload.Workload {
	w := &workload.Workload{Name: l.definition.Name, Definition: l.definition, Open: l.open}
	if l.baseline != nil {
		w.Variants = []workload.Variant{l.baseline.Variant()}
	}
	return w
}

func (l *Loaded) open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	p := &problem{dev: dev, call: l.call, stream: synth.New(seed, "activations")}
	// Python counts up from this seed, which must stay within 64 bits.
	args := python.Args{"path": absolute(l.definition.Path), "sizes": sizesOf(c), "seed": uint64(synth.New(seed, "weights")) >> 1}
	if err := l.call("open", args, &p.shapes); err != nil {
		return nil, workload.BadDefinition(inCase(err, c).Error())
	}
	return p, nil
}
