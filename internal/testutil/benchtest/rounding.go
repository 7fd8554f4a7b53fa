package benchtest

import "math"

// WithMantissa rounds to that many bits, with ties to even.
func WithMantissa(bits int) func(float32) float32 {
	return func(x float32) float32 {
		word, dropped := math.Float32bits(x), 23-bits
		return math.Float32frombits((word + 1<<(dropped-1) - 1 + word>>dropped&1) >> dropped << dropped)
	}
}
