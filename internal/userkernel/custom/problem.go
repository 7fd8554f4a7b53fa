package custom

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// shapes has the tensors that each of a definition's functions returns.
type shapes struct {
	Weights  []tensor.Spec `json:"weights"`
	Drawn    []tensor.Spec `json:"activations"`
	Returned []tensor.Spec `json:"reference"`
}

func (s shapes) Inputs() []tensor.Spec      { return slices.Concat(s.Drawn, s.Weights) }
func (s shapes) Activations() []tensor.Spec { return s.Drawn }
func (s shapes) Outputs() []tensor.Spec     { return s.Returned }

func (s shapes) BytesMoved() int64 {
	return tensor.TotalBytes(slices.Concat(s.Inputs(), s.Returned)...)
}

// RereadBytes is all the inputs: an operation such as a gather may leave most of them unread.
func (s shapes) RereadBytes() int64 { return tensor.TotalBytes(s.Inputs()...) }

// Kept has a copy of the passes' outputs, under the outputs' names.
func (s shapes) Kept(passes int64) (copies []tensor.Spec) {
	for _, output := range s.Returned {
		copies = append(copies, tensor.New(output.Name, output.DType, passes, output.Elements()))
	}
	return copies
}

// problem is a case of a definition. Outside a worker it has no call, and can only be planned.
type problem struct {
	shapes
	dev    device.Device
	call   func(method string, args python.Args, result any) error
	stream synth.Stream
}

// HostBytes estimates PyTorch's f64 temporaries in a check on the CPU.
func (p *problem) HostBytes() (bytes int64) {
	if !p.dev.SharesHostMemory() {
		return 0
	}
	const perInput, perOutput = 16, 64
	for _, input := range p.Inputs() {
		bytes += perInput * min(input.Elements(), 1<<48)
	}
	for _, output := range p.Returned {
		bytes += perOutput * min(output.Elements(), 1<<48)
	}
	return bytes
}

func (p *problem) Floor() []workload.Plan {
	if inputs := p.Inputs(); len(inputs) == 1 && len(p.Returned) == 1 && inputs[0].Bytes() == p.Returned[0].Bytes() {
		return floor.Copy(p.dev, inputs[0], p.Returned[0])
	}
	return floor.Read(p.dev, p.BytesMoved())
}

func (p *problem) addresses(sources device.Buffers) map[string]uint64 {
	addresses := map[string]uint64{}
	for _, spec := range slices.Concat(p.Inputs(), p.Returned) {
		addresses[spec.Name] = sources[spec.Name].Address()
	}
	return addresses
}

func (p *problem) Fill(sources device.Buffers) error {
	return p.call("fill", python.Args{"addresses": p.addresses(sources)}, nil)
}

func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	seeds := make([]uint64, passes.Count)
	for i := range seeds {
		seeds[i] = uint64(p.stream.OfPass(passes.First + uint64(i)))
	}
	return p.call("draw", python.Args{"addresses": p.addresses(sources), "seeds": seeds}, nil)
}
