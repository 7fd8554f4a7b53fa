// Package floor makes the plans that only move a problem's bytes. The fastest of them is the time
// that no variant can be expected to beat.
package floor

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
	"github.com/fp4bench/fp4bench/internal/variants/synth"
)

// vectorBytes is the unit that floors move. They leave out a tail shorter than that.
const vectorBytes = 16

type launchShape struct{ threads, vectors int64 }

var (
	copyShapes = []launchShape{{1024, 1}, {256, 1}, {128, 4}}
	readShapes = []launchShape{{512, 2}, {1024, 2}, {256, 4}, {512, 4}, {256, 8}}
)

func (s launchShape) String() string {
	return fmt.Sprintf("%d threads x %d bytes", s.threads, s.vectors*vectorBytes)
}

func (s launchShape) launch(kernel string, vectors int64) device.Launch {
	name := fmt.Sprintf("floor_%s_%d", kernel, s.vectors)
	return device.Covering(device.Kernel{Module: device.CommonModule, Name: name}, vectors, s.threads, s.vectors)
}

// Copy is the floor of a problem that reads a tensor and writes as much, in place or not.
func Copy(dev device.Device, input, output tensor.Spec) []variants.Plan {
	var plans []variants.Plan
	add := func(config string, move func(dst, src device.Buffer) error) {
		plans = append(plans, variants.Plan{
			Config:   "copy, " + config,
			Operands: append(variants.Reads(input), variants.Writes(output)),
			Run:      func(b variants.Buffers) error { return move(b[output.Name], b[input.Name]) },
		}, variants.Plan{
			Config:   "rewrite, " + config,
			Operands: []variants.Operand{variants.Overwrites(input, output)},
			Run:      func(b variants.Buffers) error { return move(b[output.Name], b[output.Name]) },
		})
	}
	gpu, onGPU := dev.(*device.GPU)
	if !onGPU {
		add("all cores", copyOnCPU)
		return plans
	}
	vectors := input.Bytes() / vectorBytes
	for _, shape := range copyShapes {
		add(shape.String(), func(dst, src device.Buffer) error {
			return gpu.Launch(shape.launch("copy", vectors), src, dst, vectors)
		})
	}
	return plans
}

// Read is the floor of a problem whose traffic is nearly all reads.
func Read(dev device.Device, bytes int64) []variants.Plan {
	bytes = tensor.RoundUp(bytes, vectorBytes)
	operands := []variants.Operand{variants.Prepared("floor", bytes, func(dst device.Buffer, _ variants.Buffers) error {
		return synth.New(0, "floor").FillNormal(dev, dst, tensor.F32, 1)
	})}
	gpu, onGPU := dev.(*device.GPU)
	if !onGPU {
		return []variants.Plan{{Config: "read, all cores", Operands: operands, Run: func(b variants.Buffers) error {
			return dev.Touch(b["floor"])
		}}}
	}
	var plans []variants.Plan
	for _, shape := range readShapes {
		plans = append(plans, variants.Plan{Config: "read, " + shape.String(), Operands: operands, Run: func(b variants.Buffers) error {
			return gpu.Launch(shape.launch("read", bytes/vectorBytes), b["floor"], bytes/vectorBytes)
		}})
	}
	return plans
}

// copyOnCPU loops by hand in place, where the built-in copy would see equal addresses and do nothing.
func copyOnCPU(dst, src device.Buffer) error {
	parallel.For(src.Size(), device.CPUGrain, func(start, end int64) {
		to, from := dst.Bytes()[start:end], src.Bytes()[start:end]
		if &to[0] != &from[0] {
			copy(to, from)
			return
		}
		words := tensor.View[uint64](to)
		for i := range words {
			words[i] = ^words[i]
		}
	})
	return nil
}
