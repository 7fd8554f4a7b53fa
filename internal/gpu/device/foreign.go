package device

import (
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
)

// Foreign is the inverse of Buffer.Address, for memory on dev that another allocator owns, such as PyTorch's.
func Foreign(dev Device, address uint64, size int64) Buffer {
	if _, onCPU := dev.(*CPU); onCPU {
		return Buffer{size: size, host: unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)}
	}
	return BufferAt(cuda.Pointer(address), size)
}
