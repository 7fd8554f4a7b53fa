package userkernel

import (
	"fmt"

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
}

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

func (p *scriptPasses) run(operands device.Buffers) error { return p.call("run", p.on(operands), nil) }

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
	for _, name := range copied {
		notes = append(notes, fmt.Sprintf("it returns %s in a tensor that it keeps, so a copy is part of its time; take `%[1]s` as a parameter", name))
	}
	return notes, nil
}

func (p *scriptPasses) Memory(operands device.Buffers) (kept, temporary int64, err error) {
	if err := p.zero(operands); err != nil {
		return 0, 0, err
	}
	var bytes struct{ Kept, Temporary int64 }
	err = p.call("memory", p.on(operands), &bytes)
	return bytes.Kept, bytes.Temporary, err
}

func (p *scriptPasses) Collect() error { return p.call("collect", nil, nil) }

// Capture has PyTorch capture the CUDA graph, so that its caching allocator keeps the temporaries in a private pool.
func (p *scriptPasses) Capture(work func() error) (device.Captured, error) {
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
	endErr := p.call("end_capture", python.Args{"failed": workErr != nil}, &made)
	if workErr != nil || endErr != nil {
		p.script.captureFailed = true
		return device.Captured{}, uncapturable(workErr, endErr)
	}
	graph := python.Args{"number": made.Number}
	captured := device.Captured{
		Graph:    made.Graph,
		Replayed: func() error { return p.call("replayed", graph, nil) },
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
