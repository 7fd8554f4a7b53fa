package cuda

import (
	"unsafe"

	"github.com/fp4bench/fp4bench/kernels"
)

type tensorMapEncoder func(into *byte, dataType, rank uint32, address uint64, extents *[2]int64, pitch *int64,
	box, steps *[2]uint32, interleave, swizzle, promotion, fill uint32) int32

// TensorMapArguments are the arguments of cuTensorMapEncodeTiled, which encodes a TMA descriptor.
type TensorMapArguments struct {
	Start    kernels.Pointer `json:"start"`
	DataType uint32          `json:"data_type"`
	Extents  [2]int64        `json:"extents"`
	Pitch    int64           `json:"pitch"`
	Box      [2]uint32       `json:"box"`
	// Modes are the interleave, swizzle, L2 promotion and out-of-bounds fill modes.
	Modes [4]uint32 `json:"modes"`
}

// ArgumentsOf translates a TMA descriptor into the driver's arguments.
func ArgumentsOf(m kernels.TensorMap) TensorMapArguments {
	const ofBytes, notInterleaved, swizzle128, promote256, fillZeros = 0, 0, 3, 3, 0
	return TensorMapArguments{
		Start: m.Start, DataType: ofBytes, Extents: [2]int64{m.RowBytes, m.Rows}, Pitch: m.RowBytes,
		Box: [2]uint32{kernels.LineBytes, uint32(m.BoxRows)}, Modes: [4]uint32{notInterleaved, swizzle128, promote256, fillZeros},
	}
}

// EncodeTensorMap is a launch.MapEncoder.
func (*Driver) EncodeTensorMap(m kernels.TensorMap, address uint64) ([]byte, error) {
	const size, alignment = 128, 128
	room, a := make([]byte, size+alignment), ArgumentsOf(m)
	encoded := room[-uintptr(unsafe.Pointer(&room[0]))%alignment:][:size]
	status := cuTensorMapEncodeTiled(&encoded[0], a.DataType, uint32(len(a.Extents)), address, new(a.Extents), new(a.Pitch),
		new(a.Box), &[2]uint32{1, 1}, a.Modes[0], a.Modes[1], a.Modes[2], a.Modes[3])
	return encoded, check("cuTensorMapEncodeTiled", status)
}
