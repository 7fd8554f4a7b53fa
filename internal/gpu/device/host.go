package device

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Host holds tensors in host memory, by name.
type Host map[string][]byte

// NewHost makes zeroed tensors.
func NewHost(specs ...tensor.Spec) Host {
	host := Host{}
	for _, spec := range specs {
		host[spec.Name] = make([]byte, spec.Bytes())
	}
	return host
}

// OnHost views buffers of the CPU device.
func (b Buffers) OnHost() Host {
	host := Host{}
	for name, buffer := range b {
		host[name] = buffer.Bytes()
	}
	return host
}

// Upload writes each tensor to the buffer of its name.
func (h Host) Upload(dev Device, dst Buffers) error {
	for name, data := range h {
		if err := dev.Write(dst[name], data); err != nil {
			return err
		}
	}
	return nil
}

// OnCPU makes a plan's Run of a Go kernel.
func OnCPU(kernel func(Host)) func(Buffers) error {
	return func(b Buffers) error {
		kernel(b.OnHost())
		return nil
	}
}
