// Package minifloat converts between float32 and the small float formats that Go lacks.
package minifloat

import "math"

// DecodeBF16 is the value of a bfloat16 bit pattern.
func DecodeBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// EncodeBF16 rounds to the nearest bfloat16, ties to even.
func EncodeBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if x != x {
		const quiet = 0x40 // rounding a NaN's payload could carry it into infinity
		return uint16(bits>>16) | quiet
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}
