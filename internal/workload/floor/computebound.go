package floor

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// leastIntensity is the operations for each byte from which the tensor cores' rate is measured. With fewer, memory is the
// limit on any GPU, and the measurement's heat would only disturb the variants.
const leastIntensity = 64

// ComputeBound describes a problem that does so many operations on values of a type, and moves so many bytes.
func ComputeBound(dev device.Device, dtype tensor.DType, operations float64, bytes int64) workload.ComputeBound {
	a := workload.ComputeBound{Operations: operations}
	gpu, onGPU := dev.(device.Launcher)
	if !onGPU || !gpu.Facts().ReachesTensorRate(dtype) || operations < leastIntensity*float64(bytes) {
		return a
	}
	const name = "arithmetic"
	values := workload.Prepared(name, launch.ArithmeticBytes, func(b device.Buffers) error { return dev.Write(b[name], normalValues(dtype)) })
	multiply, done := launch.ComputeBound(gpu.Facts(), kernels.At(name), dtype)
	a.Plan, a.PlanOperations = &workload.Plan{Operands: []workload.Operand{values}, Run: device.OnGPU(gpu, multiply)}, done
	return a
}

func normalValues(dtype tensor.DType) []byte {
	data, random := make([]byte, launch.ArithmeticBytes), synth.New(0, "arithmetic")
	for i := range launch.ArithmeticBytes / dtype.Size() {
		if dtype == tensor.E4M3 {
			data[i] = minifloat.EncodeE4M3(random.Normal(i, minifloat.MaxE4M3/4))
		} else {
			dtype.SetValue(data, i, random.Normal(i, 1))
		}
	}
	return data
}
