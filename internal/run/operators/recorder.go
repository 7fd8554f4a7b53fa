package operators

import (
	"errors"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/kernels"
)

// operandSpan is more than any operand has, so that a made-up address tells its operand.
const operandSpan = 1 << 48

// recorder is a GPU that notes what it is asked to do. A plan that runs on it does just what the benchmark times.
type recorder struct {
	device.Device // nil: the tuned variants ask nothing else of it
	facts         launch.GPU
	send          sender

	buffers device.Buffers
	names   []string
	calls   []call
}

// call is a launch, whose pointers are into the operands of the whole plan.
type call struct {
	Module string `json:"module"`
	Symbol string `json:"symbol"`
	launch.Config
	// These are its launch.Argument.
	Bytes    []byte                                `json:"bytes"`
	Pointers []launch.Gap[kernels.Pointer]         `json:"pointers"`
	Maps     []launch.Gap[cuda.TensorMapArguments] `json:"maps,omitempty"`
}

// declare gives an operand its made-up memory.
func (r *recorder) declare(name string, bytes int64) {
	r.buffers[name] = device.BufferAt(cuda.Pointer(len(r.names)+1)*operandSpan, bytes)
	r.names = append(r.names, name)
}

func (r *recorder) pointerTo(address uint64) kernels.Pointer {
	return kernels.At(r.names[address/operandSpan-1]).Plus(int64(address % operandSpan))
}

func (r *recorder) Facts() launch.GPU { return r.facts }

func (r *recorder) Info() result.Device {
	return result.Device{Kind: result.CUDA, KernelArch: r.facts.Arch}
}

func (r *recorder) Tally(device.Buffers, ...launch.Launch) (device.Mismatches, error) {
	return device.Mismatches{}, errors.ErrUnsupported
}

func (r *recorder) Write(dst device.Buffer, src []byte) error {
	at := r.pointerTo(dst.Address())
	return r.send(at.Operand, at.Offset, r.buffers[at.Operand].Size(), src)
}

func (r *recorder) Launch(buffers device.Buffers, launches ...launch.Launch) error {
	for _, l := range launches {
		c, err := callOf(l)
		if err != nil {
			return err
		}
		for i := range c.Pointers {
			err = errors.Join(err, r.resolve(buffers, &c.Pointers[i].Value))
		}
		for i := range c.Maps {
			err = errors.Join(err, r.resolve(buffers, &c.Maps[i].Value.Start))
		}
		if err != nil {
			return err
		}
		r.calls = append(r.calls, c)
	}
	return nil
}

// resolve goes by the address, as a plan may give a kernel part of an operand, or one under another name.
func (r *recorder) resolve(buffers device.Buffers, p *kernels.Pointer) error {
	address, err := buffers.Address(*p)
	if err == nil {
		*p = r.pointerTo(address)
	}
	return err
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

// Planners would take any other device for the CPU.
var _ device.Launcher = (*recorder)(nil)
