package quantize

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// The CPU versions of kernels/quantize/schemes.cuh, which explains each.

// scaler gives a block's scale byte, and the factor that apply takes.
type scaler func(blockMax float32) (uint8, float32)

// newScaler also writes the global scale, where the scheme has one.
func (p *problem) newScaler(b device.Buffers) scaler {
	if p.scheme == mxfp4 {
		return p.powerOfTwoScale
	}
	amax := floats(b["amax"])[0]
	global, inDType := cmp.Or(amax/2688, 1), p.input.DType.Round
	if p.recipe == compressedTensors {
		global = inDType(inDType(1/amax) * 2688)
	}
	if !isFinite(global) {
		global = 1
	}
	floats(b["global_scale"])[0] = global
	switch p.recipe {
	case compressedTensors:
		return func(blockMax float32) (uint8, float32) {
			code, s := nearestE4M3(global * inDType(blockMax/6))
			if code == 0 {
				code, s = nearestE4M3(0.125)
			}
			return code, s / global
		}
	case modelOpt:
		return func(blockMax float32) (uint8, float32) {
			code, s := nearestE4M3(max(blockMax/(6*global), 0x1p-9))
			if blockMax == 0 {
				code, s = nearestE4M3(1)
			}
			return code, s * global
		}
	}
	inverse := 1 / global
	return func(blockMax float32) (uint8, float32) {
		code, s := nearestE4M3(max(blockMax/6/global, 0x1p-6))
		return code, inverse / s
	}
}

func nearestE4M3(magnitude float32) (uint8, float32) {
	if magnitude < 0x1p-6 {
		lifted := float32(magnitude) + 0x1p14
		return uint8(math.Float32bits(lifted)), lifted - 0x1p14
	}
	const dropped, rebias = 20, (127 - 7) << 3
	wanted := math.Float32bits(min(magnitude, 448))
	rounded := (wanted + 1<<(dropped-1) - 1 + wanted>>dropped&1) >> dropped
	return uint8(rounded - rebias), math.Float32frombits(rounded << dropped)
}

func (p *problem) powerOfTwoScale(blockMax float32) (uint8, float32) {
	bits := math.Float32bits(blockMax)
	switch p.recipe {
	case compressedTensors:
		if p.input.DType == tensor.F16 && blockMax < 0x1p-14 {
			bits = math.Float32bits(4)
			if blockMax >= 0x1.8p-15 {
				bits = math.Float32bits(0x1p-14)
			}
		}
		bits += 1 << 21
	case modelOpt:
		bits = math.Float32bits(float32(blockMax/6)*4) + 0x7fffff
	}
	code := max(bits>>23, 2) - 2
	return uint8(code), math.Float32frombits((254 - code) << 23)
}

// apply scales values such that rounding them to E2M1, ties to even, gives their codes.
func (p *problem) apply(scaled, values []float32, factor float32) {
	switch {
	case p.recipe == torchao:
		for i, x := range values {
			scaled[i] = x * factor
		}
	case p.scheme == nvfp4:
		for i, x := range values {
			scaled[i] = unsignedZero(x) / factor
		}
	case p.recipe == compressedTensors:
		isF16 := p.input.DType == tensor.F16
		for i, x := range values {
			scaled[i] = unsignedZero(x) * factor
			if isF16 && scaled[i] < 0 && scaled[i] >= -0x1p-25 {
				scaled[i] = 0
			}
		}
	default:
		for i, x := range values {
			bits := math.Float32bits(-unsignedZero(-x) * factor)
			if bits&^signBit != 0 {
				bits = (bits - 1) | 1
			}
			scaled[i] = math.Float32frombits(bits)
		}
	}
}

func unsignedZero(x float32) float32 {
	if x == 0 {
		return 0
	}
	return x
}
