package minifloat

import "math"

const (
	// MaxE4M3 is the largest finite E4M3 value. The format has no infinity.
	MaxE4M3 = 448

	e4m3NaN            = 0x7f
	e4m3SmallestNormal = 1.0 / 64
	e4m3SubnormalStep  = 1.0 / 512
)

var e4m3Values = func() (values [256]float32) {
	for code := range e4m3NaN {
		exponent, mantissa := code>>3, code&7
		if exponent > 0 {
			mantissa += 8
		}
		values[code] = float32(math.Ldexp(float64(mantissa), max(exponent, 1)-10))
		values[code|0x80] = -values[code]
	}
	values[e4m3NaN], values[e4m3NaN|0x80] = float32(math.NaN()), float32(math.NaN())
	return values
}()

// DecodeE4M3 is the value of an FP8 E4M3 byte.
func DecodeE4M3(code uint8) float32 { return e4m3Values[code] }

// IsNaNE4M3 reports whether a code is one of the two NaNs.
func IsNaNE4M3(code uint8) bool { return code&e4m3NaN == e4m3NaN }

// EncodeE4M3 rounds to the nearest E4M3, ties to even, and saturates at 448.
func EncodeE4M3(x float32) uint8 {
	sign, bits := uint8(math.Float32bits(x)>>24)&0x80, math.Float32bits(x)&0x7fff_ffff
	switch magnitude := math.Float32frombits(bits); {
	case x != x:
		return e4m3NaN
	case magnitude >= MaxE4M3:
		return sign | (e4m3NaN - 1)
	case magnitude < e4m3SmallestNormal:
		return sign | uint8(math.RoundToEven(float64(magnitude)/e4m3SubnormalStep))
	}
	const dropped, rebias = 20, (127 - 7) << 3
	return sign | uint8((bits+1<<(dropped-1)-1+bits>>dropped&1)>>dropped-rebias)
}

// DecodeE8M0 is the value of an MX scale byte, 2^(code-127). Code 255 is NaN.
func DecodeE8M0(code uint8) float32 {
	if code == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(code)-127))
}
