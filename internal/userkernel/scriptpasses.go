package userkernel

import (
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
)

// scriptPasses calls a Python file's run in one configuration. It implements workload.Framework.
type scriptPasses struct {
	script *loadedScript
	swept  settings
	// number is this configuration's index in the Python host.
	number int
	// buffers maps each tensor that a pass takes or returns to its operand.
	buffers map[string]string
	// zero clears the `zeroed` buffers, for the passes that bypass the plan's Run.
	zero func(device.Buffers) error
	// outputs names the tensors that a pass produces.
	outputs []string
	// notes are what binding run's arguments found.
	notes []string

	// A pass's outputs are pending until Collect, and then collected until they have been checked.
	pending, collected passOutputs
	collectedSum       uint32
}

func (p *scriptPasses) device() device.Device { return p.script.loader.Device }
func (p *scriptPasses) self() python.Args     { return python.Args{"number": p.number} }

func (p *scriptPasses) call(method string, args python.Args, result any) error {
	return p.script.loader.host.Call(method, args, result)
}

func (p *scriptPasses) on(operands device.Buffers) python.Args {
	addresses := map[string]uint64{}
	for name, buffer := range p.buffers {
		addresses[name] = operands[buffer].Address()
	}
	return python.Args{"number": p.number, "addresses": addresses}
}

func (p *scriptPasses) run(operands device.Buffers) error {
	// This frees something only after an untimed pass that was not checked at once.
	if err := p.releaseCollected(); err != nil {
		return err
	}
	var returned map[string]uint64
	err := p.call("run", p.on(operands), &returned)
	if err == nil {
		err = p.record(operands, returned)
	}
	if err != nil {
		p.pending = passOutputs{} // their operands may be freed before the next Collect
	}
	return err
}

func (p *scriptPasses) WarmUp(operands device.Buffers) (notes []string, err error) {
	what := "its first call"
	if len(p.swept) > 0 {
		what += " with " + p.swept.String()
	}
	var copied []string
	// Call twice: torch.compile recompiles if the first call invalidated one of its guards.
	for range 2 {
		if err := p.zero(operands); err != nil {
			return nil, err
		}
		if err := p.script.loader.compiling(what, "warm_up", p.on(operands), &copied); err != nil {
			return nil, err
		}
	}
	notes = slices.Clone(p.notes)
	for _, name := range copied {
		notes = append(notes, fmt.Sprintf("it returns %s in a tensor that it keeps, so a copy is part of its time; take `%[1]s` as a parameter", name))
	}
	return notes, nil
}

func (p *scriptPasses) Memory(operands device.Buffers) (kept, temporary int64, err error) {
	if err := p.zero(operands); err != nil {
		return 0, 0, err
	}
	var pass struct {
		Kept, Temporary int64
		Returned        map[string]uint64
	}
	args := p.on(operands)
	args["named"] = p.script.Run.Names
	if err := p.call("memory", args, &pass); err != nil {
		return 0, 0, err
	}
	if err := p.record(operands, pass.Returned); err != nil {
		return 0, 0, err
	}
	return pass.Kept, pass.Temporary, p.Collect()
}

// Capture has PyTorch capture the CUDA graph, so that its caching allocator keeps the temporaries in a private pool.
func (p *scriptPasses) Capture(work func() error) (device.Captured, error) {
	if err := p.releaseCollected(); err != nil {
		return device.Captured{}, err
	}
	if err := p.call("begin_capture", nil, nil); err != nil {
		return device.Captured{}, err
	}
	var made struct {
		Number uint64
		Graph  cuda.Graph
		Pool   []struct {
			Address cuda.Pointer
			Bytes   int64
		}
	}
	workErr := work()
	outputs := p.pending
	p.pending = passOutputs{}
	endErr := p.call("end_capture", python.Args{"failed": workErr != nil}, &made)
	if workErr != nil || endErr != nil {
		p.script.captureFailed = true
		return device.Captured{}, uncapturable(workErr, endErr)
	}
	graph := python.Args{"number": made.Number}
	captured := device.Captured{
		Graph:    made.Graph,
		Replayed: func() error { return outputs.replayed(p.device()) },
		Release:  func() error { return p.call("release_graph", graph, nil) },
	}
	for _, segment := range made.Pool {
		captured.Pool = append(captured.Pool, device.BufferAt(segment.Address, segment.Bytes))
	}
	return captured, nil
}

func uncapturable(workErr, endErr error) error {
	if workErr != nil {
		return fmt.Errorf("%w; that line runs when called, and cannot be captured into a CUDA graph: keep values on the GPU "+
			"(no .item(), .cpu() or `if tensor`), never synchronise, and stay on the current stream; or use --timing end-to-end", workErr)
	}
	return fmt.Errorf("its work left the given stream: its graph cannot be finished (%w); join any other stream to the current one with wait_stream", endErr)
}
