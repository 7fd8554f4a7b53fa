package userkernel

import (
	"bytes"
	"debug/elf"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

// codeBytes is how much device memory may go to a module's code alone, and so is not counted as an allocation.
const codeBytes = 4 << 20

// watchedCalls is how many of a case's first passes are checked for allocations. Querying free memory around every
// pass would take longer than many kernels do.
const watchedCalls = 3

// ownMemory tracks the device memory that a kernel allocates outside the harness, from its loading on.
type ownMemory struct {
	gpu *device.GPU
	// declared is the size of its __device__ variables, which only a cubin reveals.
	declared int64
	// taken is how far the GPU's free memory has fallen while its code ran.
	taken int64
}

func (m *ownMemory) bytes() int64 {
	if m.taken > codeBytes {
		return max(m.taken, m.declared)
	}
	return m.declared
}

// watch runs the user's code, and adds the drop in free device memory to taken.
func (m *ownMemory) watch(work func() error) error {
	taken, err := m.gpu.MemoryTaken(work)
	m.taken += taken
	return err
}

func (m *ownMemory) watchFirstCalls(call func(device.Buffers) error) func(device.Buffers) error {
	calls := 0
	return func(b device.Buffers) error {
		calls++
		if calls > watchedCalls {
			return call(b)
		}
		return m.watch(func() error { return call(b) })
	}
}

// declaredBytes adds up a cubin's variables in global memory. It is 0 for any other image.
func declaredBytes(image []byte) (total int64) {
	cubin, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return 0
	}
	for _, section := range cubin.Sections {
		if strings.HasPrefix(section.Name, ".nv.global") {
			total += int64(section.Size)
		}
	}
	return total
}
