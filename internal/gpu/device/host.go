package device

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// OnHost views buffers of the CPU device.
func (b Buffers) OnHost() tensor.Host {
	host := tensor.Host{}
	for name, buffer := range b {
		host[name] = buffer.Bytes()
	}
	return host
}

// Upload writes each tensor to the buffer of its name.
func Upload(dev Device, dst Buffers, h tensor.Host) error {
	for name, data := range h {
		if err := dev.Write(dst[name], data); err != nil {
			return err
		}
	}
	return nil
}

// OnCPU makes a plan's Run of a Go kernel.
func OnCPU(kernel func(tensor.Host)) func(Buffers) error {
	return func(b Buffers) error {
		kernel(b.OnHost())
		return nil
	}
}
