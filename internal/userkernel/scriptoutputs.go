package userkernel

import (
	"fmt"
	"hash/crc32"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// No Python may run between a timed pass and the end of its check. The user's file shares the interpreter, so any call
// into it, even one that only drops a reference, could compute the outputs untimed. A pass therefore reports the
// addresses of the tensors that it returns, and Go copies them.

// poison is a NaN in the floating-point types, so that a replay cannot pass on the previous one's output.
const poison = 0xFF

// returnedOutput is a contiguous tensor that run allocated and returned, and the operand that it belongs in.
type returnedOutput struct{ tensor, operand device.Buffer }

// passOutputs are the outputs of consecutive passes.
type passOutputs struct {
	// operands has every output, whether run wrote it or returned it.
	operands []device.Buffer
	returned []returnedOutput
}

func (o passOutputs) copyReturned(dev device.Device) error {
	for _, each := range o.returned {
		if err := dev.Copy(each.operand, each.tensor); err != nil {
			return err
		}
	}
	return nil
}

// replayed follows each replay of the graph that the passes were captured into.
func (o passOutputs) replayed(dev device.Device) error {
	if err := o.copyReturned(dev); err != nil {
		return err
	}
	for _, each := range o.returned {
		if err := dev.Set(each.tensor, poison); err != nil {
			return err
		}
	}
	return nil
}

// checksum covers host memory only. On a GPU, the timing waits for every stream.
func (o passOutputs) checksum() (sum uint32) {
	for _, operand := range o.operands {
		sum = crc32.Update(sum, crc32.IEEETable, operand.Bytes())
	}
	return sum
}

// record notes a pass's outputs, given the addresses of those that it returned.
func (p *scriptPasses) record(operands device.Buffers, addresses map[string]uint64) error {
	for _, name := range p.outputs {
		operand := operands[p.buffers[name]]
		p.pending.operands = append(p.pending.operands, operand)
		address, isReturned := addresses[name]
		if !isReturned {
			continue
		}
		if address == 0 {
			return fmt.Errorf("run returned a tensor with no storage for %s", name)
		}
		tensor := device.Foreign(p.device(), address, operand.Size())
		p.pending.returned = append(p.pending.returned, returnedOutput{tensor, operand})
	}
	return nil
}

// Collect calls no Python.
func (p *scriptPasses) Collect() error {
	p.collected, p.pending = p.pending, passOutputs{}
	err := p.collected.copyReturned(p.device())
	p.collectedSum = p.collected.checksum()
	return err
}

// releaseCollected lets Python free the returned tensors that have been copied.
func (p *scriptPasses) releaseCollected() error {
	held := len(p.collected.returned) > 0
	p.collected, p.collectedSum = passOutputs{}, 0
	if !held {
		return nil
	}
	return p.call("release_returned", p.self(), nil)
}

// checking wraps a plan's check, so that the returned tensors are freed after it and outside the next pass's time.
// Holding the GIL does not stop a thread that is inside an operator, so it also fails outputs that change meanwhile.
func (p *scriptPasses) checking(check workload.Check) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		verdict, err := check(passes)
		if err != nil {
			return verdict, err
		}
		if verdict.Fault == "" && p.collected.checksum() != p.collectedSum {
			verdict.Fault = "its output changed after run had returned; join any thread before returning"
		}
		return verdict, p.releaseCollected()
	}
}
