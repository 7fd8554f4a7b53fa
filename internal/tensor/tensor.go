// Package tensor describes tensors: a name, an element type and a shape, without the data.
package tensor

import (
	"math"
	"math/bits"
	"strings"
	"unsafe"
)

// DType is an element type, spelled as safetensors spells it.
type DType string

// The element types that workloads use.
const (
	BF16 DType = "BF16"
	F16  DType = "F16"
	F32  DType = "F32"
	E4M3 DType = "F8_E4M3"
	I32  DType = "I32"
	U8   DType = "U8"
)

// The element types that only checkpoints have.
const (
	E8M0 DType = "F8_E8M0"
	I8   DType = "I8"
	I64  DType = "I64"
	U32  DType = "U32"
)

// FromFlag is the type that a --dtype value names.
func FromFlag(name string) DType { return DType(strings.ToUpper(name)) }

// Flag is the type's name in flags and in kernel names.
func (d DType) Flag() string { return strings.ToLower(string(d)) }

// Size is the bytes of one element, or 0 for a type that is not listed above.
func (d DType) Size() int64 {
	switch d {
	case E4M3, E8M0, U8, I8:
		return 1
	case BF16, F16:
		return 2
	case F32, I32, U32:
		return 4
	case I64:
		return 8
	}
	return 0
}

// Spec describes one row-major tensor.
type Spec struct {
	Name  string
	DType DType
	Shape []int64
}

// New describes a tensor.
func New(name string, dtype DType, shape ...int64) Spec { return Spec{name, dtype, shape} }

// Elements is the product of the shape. It saturates, so that a huge shape cannot overflow into a plausible size.
func (s Spec) Elements() int64 {
	const ceiling = math.MaxInt64 >> 8
	n := uint64(1)
	for _, extent := range s.Shape {
		high, low := bits.Mul64(n, uint64(extent))
		n = min(low, ceiling)
		if high != 0 {
			n = ceiling
		}
	}
	return int64(n)
}

// Bytes is the tensor's size in memory.
func (s Spec) Bytes() int64 { return s.Elements() * s.DType.Size() }

// TotalBytes is the size of the tensors together.
func TotalBytes(specs ...Spec) int64 {
	var total int64
	for _, spec := range specs {
		total += spec.Bytes()
	}
	return total
}

// Element is a type that raw tensor data can be viewed as.
type Element interface {
	uint8 | uint16 | int32 | uint32 | uint64 | float32 | float64
}

// View reinterprets little-endian data in place.
func View[To, From Element](data []From) []To {
	bytes := len(data) * int(unsafe.Sizeof(From(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(data))), bytes/int(unsafe.Sizeof(To(0))))
}

// CeilDiv is the number of pieces of the given size that cover n.
func CeilDiv[T int | int64](n, size T) T { return (n + size - 1) / size }

// RoundUp is the first multiple of size at or after n.
func RoundUp[T int | int64](n, size T) T { return CeilDiv(n, size) * size }

// CeilLog2 is the exponent of the first power of two at or above n.
func CeilLog2(n int64) int64 { return int64(bits.Len64(uint64(n - 1))) }
