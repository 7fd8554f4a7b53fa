package cast

import (
	"math"

	"github.com/x448/float16"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// The CPU versions of kernels/cast/methods.cuh, which explains each method.

func castOnCPU(dtype tensor.DType, output, input []byte, round func(float32) float32) {
	parallel.For(int64(len(input)), device.CPUGrain, func(start, end int64) {
		to, from := output[start:end], input[start:end]
		switch dtype {
		case tensor.BF16:
			mapElements(to, from, func(x uint16) uint16 { return minifloat.EncodeBF16(round(minifloat.DecodeBF16(x))) })
		case tensor.F16:
			mapElements(to, from, func(x uint16) uint16 { return float16.Fromfloat32(round(float16.Frombits(x).Float32())).Bits() })
		default:
			mapElements(to, from, round)
		}
	})
}

func mapElements[T tensor.Element](output, input []byte, f func(T) T) {
	to := tensor.View[T](output)
	for i, x := range tensor.View[T](input) {
		to[i] = f(x)
	}
}

const signBit, exponentBits = 0x8000_0000, 0x7f80_0000

func magnitude(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ signBit) }

func withSignOf(a, x float32) float32 {
	return math.Float32frombits(math.Float32bits(a) | math.Float32bits(x)&signBit)
}

// pick selects on bits, which compiles to a conditional move where a float would branch.
func pick(condition bool, then, otherwise float32) float32 {
	bits, chosen := math.Float32bits(otherwise), math.Float32bits(then)
	if condition {
		bits = chosen
	}
	return math.Float32frombits(bits)
}

func original(x float32) float32 {
	sign := pick(x < 0, -1, pick(x > 0, 1, 0))
	a := magnitude(x)
	a = pick(a >= 0 && a <= 0.25, 0, a)
	a = pick(a > 0.25 && a < 0.75, 0.5, a)
	a = pick(a >= 0.75 && a <= 1.25, 1, a)
	a = pick(a > 1.25 && a < 1.75, 1.5, a)
	a = pick(a >= 1.75 && a <= 2.5, 2, a)
	a = pick(a > 2.5 && a < 3.5, 3, a)
	a = pick(a >= 3.5 && a <= 5, 4, a)
	return pick(a > 5, 6, a) * sign
}

func roundedPlusSeven(a, shiftedSix float32) float32 {
	a = pick(a > 6, shiftedSix, a)
	a = pick(a <= 0.25, 7, a)
	a = pick(a < 0.75, 7.5, a)
	a = pick(a <= 1.25, 8, a)
	a = pick(a < 1.75, 8.5, a)
	a = pick(a <= 2.5, 9, a)
	a = pick(a < 3.5, 10, a)
	a = pick(a <= 5, 11, a)
	return pick(a <= 6, shiftedSix, a)
}

func inplacePublished(x float32) float32 {
	return roundedPlusSeven(magnitude(x), 12)*pick(x < 0, -1, 1) - 7
}

func inplace(x float32) float32 { return (roundedPlusSeven(magnitude(x), 13) - 7) * pick(x < 0, -1, 1) }

func inplaceV2(x float32) float32 {
	const shrink = 32.0
	a := magnitude(x)
	a = pick(a <= 0.25, 0, a)
	a = pick(a > 5, 6/shrink, a)
	a = pick(a >= 3.5, 4/shrink, a)
	a = pick(a > 2.5, 3/shrink, a)
	a = pick(a >= 1.75, 2/shrink, a)
	a = pick(a > 1.25, 1.5/shrink, a)
	a = pick(a >= 0.75, 1/shrink, a)
	a = pick(a > 0.25, 0.5/shrink, a)
	return a * pick(x < 0, -shrink, shrink)
}

func ladder(a float32) float32 {
	result := pick(a > 0.25, 0.5, 0)
	result = pick(a >= 0.75, 1, result)
	result = pick(a > 1.25, 1.5, result)
	result = pick(a >= 1.75, 2, result)
	result = pick(a > 2.5, 3, result)
	result = pick(a >= 3.5, 4, result)
	return pick(a > 5, 6, result)
}

func current(x float32) float32 { return ladder(magnitude(x)) * pick(x < 0, -1, 1) }

func direct(x float32) float32 { return withSignOf(ladder(magnitude(x)), x) }

func tuned(x float32) float32 {
	const one, liftBits = 0x3f80_0000, 22 << 23
	a := magnitude(x)
	a = pick(a > 6, 6, a)
	lift := math.Float32frombits(max(math.Float32bits(a)&exponentBits, one) + liftBits)
	return withSignOf(a+lift-lift, x)
}
