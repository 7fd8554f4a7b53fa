package gemv

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
	"github.com/fp4bench/fp4bench/internal/variants/floor"
)

const module = "gemv"

type problem struct {
	shape
	data string
	dev  device.Device
	seed uint64
	// expected is set by Fill.
	expected reference
}

func open(c variants.Case, dev device.Device, seed uint64) (variants.Problem, error) {
	return &problem{shape: shapeOf(c), data: c.Text("data"), dev: dev, seed: seed}, nil
}

func (p *problem) Inputs() []tensor.Spec {
	return append([]tensor.Spec{p.activations()}, p.weightTensors()...)
}

func (p *problem) Outputs() []tensor.Spec { return []tensor.Spec{p.output()} }
func (p *problem) BytesMoved() int64      { return tensor.TotalBytes(p.Inputs()...) + p.output().Bytes() }
func (p *problem) Floor() []variants.Plan { return floor.Read(p.dev, p.BytesMoved()) }

// HostBytes is the inputs, and in float64 the activations and the reference's two figures an output.
func (p *problem) HostBytes() int64 { return p.BytesMoved() + 8*p.batch*(p.k+2*p.n) }

// Derived implements variants.Deriver.
func (p *problem) Derived() map[string]int64 {
	return map[string]int64{"bits": p.bits, "group": p.group}
}

func (p *problem) Fill(inputs variants.Buffers) error {
	host := p.synthesise()
	p.expected = newReference(p.shape, host)
	return host.Upload(p.dev, inputs)
}

func (p *problem) kernel(family, format string, suffix ...any) device.Kernel {
	name := family + "_" + format + "_" + p.dtype.Flag()
	for _, part := range suffix {
		name += fmt.Sprint("_", part)
	}
	return device.Kernel{Module: module, Name: name}
}

// sourceArgs are the SOURCE_PARAMETERS of kernels/gemv/source.cuh, followed by more.
func (p *problem) sourceArgs(b variants.Buffers, more ...any) []any {
	args := []any{device.Buffer{}, device.Buffer{}, device.Buffer{}, p.k, p.n, p.group}
	for i, spec := range p.weightTensors() {
		args[i] = b[spec.Name]
	}
	return append(args, more...)
}
