package synth

import "github.com/fp4bench/fp4bench/internal/tensor"

// Patterns is the length of the sequence that Pattern gives.
const Patterns = 3 << 16

// Pattern runs through the bits of every 16-bit float. For F32 it gives each top half with its
// neighbours on both sides, which lie just off the ties.
func Pattern(dtype tensor.DType, index int64) uint32 {
	bits := uint32(index / 3)
	if dtype == tensor.F32 {
		return bits<<16 + uint32(index%3) - 1
	}
	return bits
}
