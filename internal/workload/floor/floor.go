// Package floor makes the plans that measure the roofline: the floor only moves a problem's bytes, and the
// compute bound only issues MMAs.
package floor

import (
	"fmt"

	"github.com/fp4bench/fp4bench/kernels"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

type launchShape struct{ threads, vectors int64 }

var (
	copyShapes = []launchShape{{1024, 1}, {256, 1}, {128, 4}}
	readShapes = []launchShape{{512, 2}, {1024, 2}, {256, 4}, {512, 4}, {256, 8}}
)

func (s launchShape) String() string {
	return fmt.Sprintf("%d threads x %d bytes", s.threads, s.vectors*kernels.VectorBytes)
}

// copy leaves out a tail that is shorter than a vector.
func (s launchShape) copy(to, from string, bytes int64) launch.Launch {
	vectors := bytes / kernels.VectorBytes
	return launch.Launch{
		Kernel: kernels.FloorCopy(s.vectors), Config: launch.Covering(vectors, s.threads, s.vectors),
		Params: kernels.FloorCopyParams{Input: kernels.At(from), Output: kernels.At(to), Vectors: vectors},
	}
}

// Copy is the floor of a problem that reads a tensor and writes as much, in place or not.
func Copy(dev device.Device, input, output tensor.Spec) []workload.Plan {
	var plans []workload.Plan
	add := func(config string, moveFrom func(source string) func(device.Buffers) error) {
		plans = append(plans,
			workload.Plan{Config: "copy, " + config, Operands: append(workload.Reads(input), workload.Writes(output)), Run: moveFrom(input.Name)},
			workload.Plan{Config: "rewrite, " + config, Operands: []workload.Operand{workload.Overwrites(input, output)}, Run: moveFrom(output.Name)},
		)
	}
	gpu, onGPU := dev.(device.Launcher)
	if !onGPU {
		add("all cores", func(source string) func(device.Buffers) error {
			return device.OnCPU(func(host tensor.Host) { copyOnCPU(host[output.Name], host[source]) })
		})
		return plans
	}
	for _, shape := range copyShapes {
		add(shape.String(), func(source string) func(device.Buffers) error {
			return device.OnGPU(gpu, shape.copy(output.Name, source, input.Bytes()))
		})
	}
	return plans
}

// Read is the floor of a problem whose traffic is nearly all reads.
func Read(dev device.Device, bytes int64) []workload.Plan {
	bytes = tensor.RoundUp(bytes, kernels.VectorBytes)
	operands := []workload.Operand{workload.Prepared("floor", bytes, func(b device.Buffers) error {
		return synth.New(0, "floor").FillNormal(dev, b["floor"], tensor.F32, 1, synth.OnlyFirst)
	})}
	gpu, onGPU := dev.(device.Launcher)
	if !onGPU {
		return []workload.Plan{{Config: "read, all cores", Operands: operands, Run: func(b device.Buffers) error {
			return dev.Touch(b["floor"])
		}}}
	}
	var plans []workload.Plan
	for _, shape := range readShapes {
		read := launch.Read(kernels.At("floor"), bytes, shape.threads, shape.vectors)
		plans = append(plans, workload.Plan{Config: "read, " + shape.String(), Operands: operands, Run: device.OnGPU(gpu, read)})
	}
	return plans
}

// copyOnCPU loops by hand in place, where the built-in copy would see equal addresses and do nothing.
func copyOnCPU(dst, src []byte) {
	parallel.For(int64(len(src)), device.CPUGrain, func(start, end int64) {
		to, from := dst[start:end], src[start:end]
		if &to[0] != &from[0] {
			copy(to, from)
			return
		}
		words := tensor.View[uint64](to)
		for i := range words {
			words[i] = ^words[i]
		}
	})
}
