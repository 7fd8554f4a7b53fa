package operators

import (
	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

// call is a kernel launch, serialised for Python.
type call struct {
	Module string `json:"module"`
	Symbol string `json:"symbol"`
	launch.Config
	// Bytes, Pointers and Maps are the launch.Argument: the parameter struct, and the pointers and TMA descriptors that
	// Python fills in.
	Bytes    []byte                                `json:"bytes"`
	Pointers []launch.Gap[kernels.Pointer]         `json:"pointers"`
	Maps     []launch.Gap[cuda.TensorMapArguments] `json:"maps,omitempty"`
	Rows     rowFields                             `json:"rows,omitzero"`
}

func callOf(l launch.Launch) (call, error) {
	entry, err := l.Kernel.Find()
	if err != nil {
		return call{}, err
	}
	argument, err := l.Argument()
	c := call{Module: entry.Module.Name, Symbol: entry.Symbol, Config: l.Config, Bytes: argument.Bytes, Pointers: argument.Pointers}
	for _, gap := range argument.Maps {
		c.Maps = append(c.Maps, launch.Gap[cuda.TensorMapArguments]{At: gap.At, Field: gap.Field, Value: cuda.ArgumentsOf(gap.Value)})
	}
	return c, err
}

func callsOf(launches []launch.Launch) ([]call, error) {
	calls := make([]call, len(launches))
	for i, l := range launches {
		var err error
		if calls[i], err = callOf(l); err != nil {
			return nil, err
		}
	}
	return calls, nil
}
