package minifloat

import "math"

const e2m1Sign = 8

var e2m1Magnitudes = [8]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}

// DecodeE2M1 is the value of a 4-bit code.
func DecodeE2M1(code uint8) float32 {
	magnitude := float32(e2m1Magnitudes[code&7])
	if code&e2m1Sign != 0 {
		return -magnitude
	}
	return magnitude
}

// EncodeE2M1 is the code nearest to x, ties to the even code. It saturates at 6, and NaN gives code 7. As the
// reference, it searches by distance, and so shares no threshold with the kernels.
func EncodeE2M1(x float32) uint8 {
	if x != x {
		return 7
	}
	magnitude := min(math.Abs(float64(x)), e2m1Magnitudes[7])
	best := uint8(0)
	for code := uint8(1); code < 8; code++ {
		distance, shortest := math.Abs(e2m1Magnitudes[code]-magnitude), math.Abs(e2m1Magnitudes[best]-magnitude)
		if distance < shortest || distance == shortest && code%2 == 0 {
			best = code
		}
	}
	if math.Signbit(float64(x)) {
		best |= e2m1Sign
	}
	return best
}
