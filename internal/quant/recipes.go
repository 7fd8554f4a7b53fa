package quant

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/kernels"
)

// The recipes: whose quantiser the FP4 bytes equal.
const (
	Torchao           = "torchao"
	CompressedTensors = "compressed-tensors"
	ModelOpt          = "modelopt"
)

// Recipes begins with the default.
var Recipes = []string{Torchao, CompressedTensors, ModelOpt}

// MaxE2M1 is the largest value of a code.
const MaxE2M1 = 6

// FP4 is a recipe of docs/quantize.md for one tensor. A format that is not FP4 stands for E2M1 with no scale.
type FP4 struct {
	// Global is NVFP4's global scale, as the recipe saves it.
	Global float32
	// DType is the tensor's. compressed-tensors rounds intermediates to it, and the other recipes stay in f32.
	DType tensor.DType

	format Format
	recipe string
}

// NewFP4 takes the tensor's largest magnitude, which only NVFP4 uses.
func NewFP4(format Format, recipe string, dtype tensor.DType, amax float32) FP4 {
	const largestProduct = minifloat.MaxE4M3 * MaxE2M1
	global := amax / largestProduct
	if recipe == CompressedTensors {
		global = dtype.Round(dtype.Round(1/amax) * largestProduct)
	}
	if global == 0 || global > math.MaxFloat32 {
		global = 1
	}
	return FP4{global, dtype, format, recipe}
}

// ReferenceRule is how kernels/reference names this format's recipe.
func (r FP4) ReferenceRule() int32 {
	switch r.format {
	case NVFP4:
		return map[string]int32{Torchao: kernels.TorchaoNVFP4, CompressedTensors: kernels.CompressedTensorsNVFP4, ModelOpt: kernels.ModelOptNVFP4}[r.recipe]
	case MXFP4:
		return map[string]int32{Torchao: kernels.TorchaoMXFP4, CompressedTensors: kernels.CompressedTensorsMXFP4, ModelOpt: kernels.ModelOptMXFP4}[r.recipe]
	}
	return kernels.BareE2M1
}

// BlockScale is a block's scale byte, and what follows from it.
type BlockScale struct {
	Code uint8
	// Factor multiplies the elements in torchao's NVFP4, and divides them in every other recipe.
	Factor float32
	// Unit is what a code of 1 stands for.
	Unit float64
}

var e2m1Values = func() (values [16]float64) {
	for code := range values {
		values[code] = float64(minifloat.DecodeE2M1(uint8(code)))
	}
	return values
}()

// Restore is what a code stands for.
func (s BlockScale) Restore(code uint8) float64 { return e2m1Values[code&15] * s.Unit }

// Scale is that of a block with this largest magnitude.
func (r FP4) Scale(blockMax float32) BlockScale {
	switch r.format {
	case NVFP4:
		return r.nvfp4Scale(blockMax)
	case MXFP4:
		code := uint8(max(r.mxfp4Exponent(blockMax), -127) + 127)
		power := minifloat.DecodeE8M0(code)
		return BlockScale{code, power, float64(power)}
	}
	return BlockScale{Factor: 1, Unit: 1}
}

func (r FP4) nvfp4Scale(blockMax float32) BlockScale {
	g := r.Global
	switch r.recipe {
	case CompressedTensors:
		code := cmp.Or(minifloat.EncodeE4M3(g*r.DType.Round(blockMax/MaxE2M1)), minifloat.EncodeE4M3(0.125))
		s := minifloat.DecodeE4M3(code)
		return BlockScale{code, s / g, float64(s) / float64(g)}
	case ModelOpt:
		code := minifloat.EncodeE4M3(max(blockMax/float32(MaxE2M1*g), 0x1p-9))
		if blockMax == 0 {
			code = minifloat.EncodeE4M3(1)
		}
		s := minifloat.DecodeE4M3(code)
		return BlockScale{code, s * g, float64(s) * float64(g)}
	}
	code := minifloat.EncodeE4M3(max(float32(blockMax/MaxE2M1)/g, 0x1p-6))
	s := minifloat.DecodeE4M3(code)
	return BlockScale{code, float32(1/g) / s, float64(s) * float64(g)}
}

func (r FP4) isCompressedTensorsMXFP4OnF16() bool {
	return r.recipe == CompressedTensors && r.format == MXFP4 && r.DType == tensor.F16
}

func (r FP4) mxfp4Exponent(blockMax float32) int {
	if r.recipe == ModelOpt {
		blockMax /= MaxE2M1
	}
	if r.isCompressedTensorsMXFP4OnF16() && blockMax < 0x1p-14 {
		// The library rounds a subnormal's bits, and replaces a scale of 0 with 1.
		if blockMax >= 0.75*0x1p-14 {
			return -16
		}
		return 0
	}
	measured := max(float64(blockMax), 0x1p-140) // far enough down, and not 0
	below := math.Ilogb(measured)
	significand := math.Ldexp(measured, -below)
	switch {
	case r.recipe == ModelOpt && significand > 1:
		return below + 1
	case r.recipe == ModelOpt:
		return below
	case r.recipe == CompressedTensors && significand >= 1.75:
		return below - 1
	}
	return below - 2
}

// Encode writes the code of each of a block's values, one to a byte.
func (r FP4) Encode(codes []uint8, values []float32, scale BlockScale) {
	const signBit = 8
	table, zero := tiesToEven(), uint8(0)
	if r.format == MXFP4 && r.recipe == ModelOpt {
		table, zero = tiesTowardZero(), signBit
	}
	codes = codes[:len(values)]
	if r.format == NVFP4 && r.recipe == Torchao {
		for i, x := range values {
			codes[i] = table.encode(x * scale.Factor)
		}
		return
	}
	keepsSign, underflows := r.recipe == Torchao, r.isCompressedTensorsMXFP4OnF16()
	for i, x := range values {
		codes[i] = table.encode(x / scale.Factor)
		if x == 0 && !keepsSign || underflows && tensor.F16.Round(x/scale.Factor) == 0 {
			codes[i] = codes[i]&^signBit | zero
		}
	}
}
