// Package cuda calls the CUDA driver and the NVIDIA libraries beside it.
//
// The core calls have two bindings: purego in the plain build, gorgonia.org/cu with -tags cuda. Calls that
// gorgonia.org/cu lacks, kernel launches among them, go through purego in both builds.
package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

type (
	// Pointer is an address in GPU memory.
	Pointer uint64
	// Module is a CUmodule.
	Module uintptr
	// Function is a CUfunction.
	Function uintptr
	// Stream is a CUstream.
	Stream uintptr
	// Event is a CUevent.
	Event uintptr
	// Graph is a CUgraph.
	Graph uintptr
	// Replay is a CUgraphExec.
	Replay uintptr
)

// Attribute is a CUdevice_attribute.
type Attribute int32

// The device attributes in use.
const (
	Multiprocessors     Attribute = 16
	Integrated          Attribute = 18
	L2Bytes             Attribute = 38
	ThreadsPerSM        Attribute = 39
	CapabilityMajor     Attribute = 75
	CapabilityMinor     Attribute = 76
	SharedBytesPerSM    Attribute = 81
	SharedBytesOptIn    Attribute = 97
	BlocksPerSM         Attribute = 106
	ReservedSharedBytes Attribute = 111
)

const (
	oldestDriver = 12000

	resultOutOfMemory = 2
	resultStubLibrary = 34
	resultNoDevice    = 100
)

// Core is what each binding provides. Calls after MakeCurrent must stay on that OS thread.
type Core interface {
	Version() (int, error)
	DeviceCount() (int, error)
	DeviceName(ordinal int) (string, error)
	DeviceMemory(ordinal int) (int64, error)
	DeviceAttribute(ordinal int, attribute Attribute) (int, error)
	MakeCurrent(ordinal int) error

	FreeMemory() (int64, error)
	Alloc(bytes int64) (Pointer, error)
	Free(p Pointer) error
	// Upload is done with src when it returns, as the driver stages pageable memory.
	Upload(dst Pointer, src []byte, s Stream) error
	Download(dst []byte, src Pointer) error
	Copy(dst, src Pointer, bytes int64, s Stream) error
	Set(dst Pointer, value byte, bytes int64, s Stream) error

	LoadModule(image []byte) (Module, error)
	Function(m Module, name string) (Function, error)
	Global(m Module, name string) (Pointer, error)

	NewStream() (Stream, error)
	SyncStream(s Stream) error
	NewEvent() (Event, error)
	RecordEvent(e Event, s Stream) error
	ElapsedMilliseconds(start, stop Event) (float32, error)
}

// Driver is the loaded and initialised CUDA driver.
type Driver struct {
	Core
}

// ErrNoGPU marks a machine with no driver or no GPU, as opposed to a GPU that fails.
var ErrNoGPU = errors.New("no CUDA GPU")

// Load returns the process's one driver.
var Load = sync.OnceValues(func() (*Driver, error) {
	library, err := dynlib.Open("libcuda.so.1")
	if runtime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the NVIDIA driver (libcuda.so.1) is not installed", ErrNoGPU)
	}
	for _, table := range []dynlib.Symbols{sharedSymbols, graphSymbols} {
		if err := library.Bind(table); err != nil {
			return nil, fmt.Errorf("the NVIDIA driver is too old, so install one for CUDA 12 or later: %w", err)
		}
	}
	// These two calls need a later driver, and are optional.
	_ = library.Bind(dynlib.Symbols{"cuFuncGetParamInfo": &cuFuncGetParamInfo})
	_ = library.Bind(dynlib.Symbols{"cuFuncGetName": &cuFuncGetName})
	switch result := cuInit(0); result {
	case 0:
	case resultNoDevice, resultStubLibrary:
		return nil, fmt.Errorf("%w: the driver sees none (is CUDA_VISIBLE_DEVICES set?)", ErrNoGPU)
	default:
		return nil, check("cuInit", result)
	}
	core, err := newCore(library)
	if err != nil {
		return nil, err
	}
	version, err := core.Version()
	if err == nil && version < oldestDriver {
		err = fmt.Errorf("the NVIDIA driver supports CUDA %s: install one for CUDA 12 or later", VersionName(version))
	}
	return &Driver{core}, err
})

// VersionName spells a driver's version number, 13000, as 13.0.
func VersionName(version int) string { return fmt.Sprintf("%d.%d", version/1000, version%1000/10) }

// Error is a failed call to the driver or to a library.
type Error struct {
	Call    string
	Code    int32
	Meaning string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s (error %d)", e.Call, e.Meaning, e.Code) }

// ErrOutOfMemory marks CUDA_ERROR_OUT_OF_MEMORY from any driver call. Modules and CUDA graphs take device memory too.
var ErrOutOfMemory = errors.New("the GPU is full: `nvidia-smi` shows what holds its memory")

func check(call string, result int32) error {
	if result == 0 {
		return nil
	}
	var meaning *byte
	if cuGetErrorString(result, &meaning) != 0 {
		return &Error{call, result, "unknown error"}
	}
	err := &Error{call, result, goString(meaning)}
	if result == resultOutOfMemory {
		return errors.Join(err, ErrOutOfMemory)
	}
	return err
}

func goString(text *byte) string {
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return string(unsafe.Slice(text, length))
}
