package tensor

import (
	"math"

	"github.com/x448/float16"

	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// IsFloat reports whether the type is BF16, F16 or F32, which the methods below take.
func (d DType) IsFloat() bool { return d == BF16 || d == F16 || d == F32 }

// Widen fills values from the start of BF16, F16 or F32 data.
func (d DType) Widen(values []float32, data []byte) {
	switch d {
	case BF16:
		for i, bits := range View[uint16](data)[:len(values)] {
			values[i] = minifloat.DecodeBF16(bits)
		}
	case F16:
		for i, bits := range View[uint16](data)[:len(values)] {
			values[i] = float16.Frombits(bits).Float32()
		}
	default:
		copy(values, View[float32](data))
	}
}

// Decode is the value of a BF16, F16 or F32 bit pattern.
func (d DType) Decode(bits uint32) float32 {
	switch d {
	case BF16:
		return minifloat.DecodeBF16(uint16(bits))
	case F16:
		return float16.Frombits(uint16(bits)).Float32()
	default:
		return math.Float32frombits(bits)
	}
}

// Encode rounds to the nearest BF16, F16 or F32, ties to even.
func (d DType) Encode(x float32) uint32 {
	switch d {
	case BF16:
		return uint32(minifloat.EncodeBF16(x))
	case F16:
		return uint32(float16.Fromfloat32(x).Bits())
	default:
		return math.Float32bits(x)
	}
}

// Load is the bit pattern of element i of BF16, F16 or F32 data.
func (d DType) Load(data []byte, i int64) uint32 {
	if d == F32 {
		return View[uint32](data)[i]
	}
	return uint32(View[uint16](data)[i])
}

// Store sets the bit pattern of element i of BF16, F16 or F32 data.
func (d DType) Store(data []byte, i int64, bits uint32) {
	if d == F32 {
		View[uint32](data)[i] = bits
	} else {
		View[uint16](data)[i] = uint16(bits)
	}
}

// Value is element i of BF16, F16 or F32 data.
func (d DType) Value(data []byte, i int64) float32 { return d.Decode(d.Load(data, i)) }

// SetValue rounds x into element i of BF16, F16 or F32 data.
func (d DType) SetValue(data []byte, i int64, x float32) { d.Store(data, i, d.Encode(x)) }

// Round is the BF16, F16 or F32 value nearest to x.
func (d DType) Round(x float32) float32 { return d.Decode(d.Encode(x)) }

// Roundoff is the largest relative error of rounding a normal number to BF16 or F16.
func (d DType) Roundoff() float64 {
	if d == BF16 {
		return 0x1p-8
	}
	return 0x1p-11
}

// Smallest is the spacing of BF16's or F16's subnormal numbers.
func (d DType) Smallest() float64 { return float64(d.Decode(1)) }
