package synth

import "github.com/fp4bench/fp4bench/internal/tensor"

// Patterns is the length of the sequence that Pattern gives.
const Patterns = 3 << 16

// Pattern enumerates every 16-bit pattern. For F32, each pattern is the top half, and comes with the values one ulp
// below and above, which lie just off the rounding ties.
func Pattern(dtype tensor.DType, index int64) uint32 {
	bits := uint32(index / 3)
	if dtype == tensor.F32 {
		return bits<<16 + uint32(index%3) - 1
	}
	return bits
}
