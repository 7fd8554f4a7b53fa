package floor

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// leastIntensity is the arithmetic intensity, in FLOPs per byte, from which the compute bound is measured. Below it
// a case is memory bound on any GPU, and the measurement's heat would only disturb the variants.
const leastIntensity = 64

// ComputeBound describes a problem by its operand type, its FLOPs and the bytes that it moves. U8 is FP4.
func ComputeBound(dev device.Device, dtype tensor.DType, operations float64, bytes int64) workload.ComputeBound {
	bound := workload.ComputeBound{Operations: operations}
	gpu, onGPU := dev.(device.Launcher)
	if !onGPU || !gpu.Facts().ReachesTensorRate(dtype) || operations < leastIntensity*float64(bytes) {
		return bound
	}
	if dtype == tensor.U8 {
		dtype = tensor.E4M3 // the fastest type that holds FP4 codes, on a GPU with no FP4 MMA
	}
	const name = "compute bound"
	values := workload.Prepared(name, launch.ArithmeticBytes, func(b device.Buffers) error { return dev.Write(b[name], normalValues(dtype)) })
	multiply, done := launch.ComputeBound(gpu.Facts(), kernels.At(name), dtype)
	bound.Plan, bound.PlanOperations = &workload.Plan{Operands: []workload.Operand{values}, Run: device.OnGPU(gpu, multiply)}, done
	return bound
}

func normalValues(dtype tensor.DType) []byte {
	data, random := make([]byte, launch.ArithmeticBytes), synth.New(0, "arithmetic")
	for i := range launch.ArithmeticBytes / dtype.Size() {
		switch dtype {
		case tensor.E4M3:
			data[i] = minifloat.EncodeE4M3(random.Normal(i, minifloat.MaxE4M3/4))
		case tensor.I8:
			data[i] = byte(int8(min(max(random.Normal(i, math.MaxInt8/4), -math.MaxInt8), math.MaxInt8)))
		default:
			dtype.SetValue(data, i, random.Normal(i, 1))
		}
	}
	return data
}
