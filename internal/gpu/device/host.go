package device

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// OnHost views the CPU device's buffers as host tensors.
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

// OnCPU wraps a Go kernel as a plan's Run function.
func OnCPU(kernel func(tensor.Host)) func(Buffers) error {
	return func(b Buffers) error {
		kernel(b.OnHost())
		return nil
	}
}
