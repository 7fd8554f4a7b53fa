package cuda

import (
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
)

// The calls that gorgonia.org/cu lacks. Both bindings use this one copy.
var (
	cuInit                      func(flags uint32) int32
	cuGetErrorString            func(result int32, meaning **byte) int32
	cuMemHostAlloc              func(host **uint32, bytes int64, flags uint32) int32
	cuMemHostGetDevicePointer   func(p *Pointer, host *uint32, flags uint32) int32
	cuFuncSetAttribute          func(f Function, attribute, value int32) int32
	cuLaunchKernelEx            func(config *launchConfig, f Function, args *unsafe.Pointer, extra uintptr) int32
	cuModuleLoadDataEx          func(m *Module, image *byte, count uint32, options *[2]int32, values *[2]uintptr) int32
	cuOccupancy                 func(blocks *int32, f Function, threads int32, sharedBytes int64) int32
	cuOccupancyClusters         func(clusters *int32, f Function, config *launchConfig) int32
	cuTensorMapEncodeTiled      tensorMapEncoder
	cuCtxSynchronize            func() int32
	cuCtxResetPersistingL2Cache func() int32
	cuMemGetAddressRange        func(base *Pointer, bytes *int64, p Pointer) int32
	cuDevicePrimaryCtxReset     func(device int32) int32
	cuDeviceGetUUID             func(uuid *[16]byte, device int32) int32
	cuDeviceGetInstanceUUID     func(uuid *[16]byte, device int32) int32
	cuProfilerStart             func() int32
	cuProfilerStop              func() int32
	cuFuncGetAttribute          func(value *int32, attribute int32, f Function) int32
	cuFuncGetName               func(name **byte, f Function) int32                      // nil before CUDA 12.3
	cuFuncGetParamInfo          func(f Function, index int64, offset, size *int64) int32 // nil before CUDA 12.4

	sharedSymbols = dynlib.Symbols{
		"cuModuleLoadDataEx":           &cuModuleLoadDataEx,
		"cuDevicePrimaryCtxReset_v2":   &cuDevicePrimaryCtxReset,
		"cuDeviceGetUuid":              &cuDeviceGetUUID,
		"cuDeviceGetUuid_v2":           &cuDeviceGetInstanceUUID,
		"cuCtxSynchronize":             &cuCtxSynchronize,
		"cuCtxResetPersistingL2Cache":  &cuCtxResetPersistingL2Cache,
		"cuMemGetAddressRange_v2":      &cuMemGetAddressRange,
		"cuInit":                       &cuInit,
		"cuGetErrorString":             &cuGetErrorString,
		"cuMemHostAlloc":               &cuMemHostAlloc,
		"cuMemHostGetDevicePointer_v2": &cuMemHostGetDevicePointer,
		"cuFuncSetAttribute":           &cuFuncSetAttribute,
		"cuFuncGetAttribute":           &cuFuncGetAttribute,
		"cuProfilerStart":              &cuProfilerStart,
		"cuProfilerStop":               &cuProfilerStop,
		"cuLaunchKernelEx":             &cuLaunchKernelEx,

		"cuOccupancyMaxActiveBlocksPerMultiprocessor": &cuOccupancy,
		"cuOccupancyMaxActiveClusters":                &cuOccupancyClusters,
		"cuTensorMapEncodeTiled":                      &cuTensorMapEncodeTiled,
	}
)

// MappedWord allocates a word of mapped, pinned host memory, which kernels can read while they run.
func (*Driver) MappedWord() (host *uint32, onDevice Pointer, err error) {
	const deviceMap = 2
	if err := check("cuMemHostAlloc", cuMemHostAlloc(&host, 4, deviceMap)); err != nil {
		return nil, 0, err
	}
	err = check("cuMemHostGetDevicePointer", cuMemHostGetDevicePointer(&onDevice, host, 0))
	return host, onDevice, err
}

// AllowSharedBytes lets a function launch with more than the default 48 KiB of shared memory.
func (*Driver) AllowSharedBytes(f Function, bytes int64) error {
	const maxDynamicShared = 8
	return check("cuFuncSetAttribute", cuFuncSetAttribute(f, maxDynamicShared, int32(bytes)))
}

// BlocksPerProcessor is a kernel's occupancy: the maximum number of active blocks per SM.
func (*Driver) BlocksPerProcessor(f Function, threads, sharedBytes int64) (int64, error) {
	var blocks int32
	err := check("cuOccupancyMaxActiveBlocksPerMultiprocessor", cuOccupancy(&blocks, f, int32(threads), sharedBytes))
	return int64(blocks), err
}

// Synchronize waits for the work of every stream.
func (*Driver) Synchronize() error { return check("cuCtxSynchronize", cuCtxSynchronize()) }

// Profiled runs work between cuProfilerStart and cuProfilerStop. Their status is ignored, as they do nothing without a
// profiler.
func (*Driver) Profiled(work func() error) error {
	cuProfilerStart()
	defer cuProfilerStop()
	return work()
}

// ResetPersistingL2 resets all persisting L2 lines to normal. It needs Ampere or later.
func (*Driver) ResetPersistingL2() error {
	return check("cuCtxResetPersistingL2Cache", cuCtxResetPersistingL2Cache())
}

// AllocationAt finds the allocation of this process, if any, that an address lies in.
func (*Driver) AllocationAt(p Pointer) (base Pointer, bytes int64, found bool) {
	status := cuMemGetAddressRange(&base, &bytes, p)
	return base, bytes, status == 0
}

// DestroyContext resets a GPU's primary context, which destroys all that this process or its libraries created in it.
func (*Driver) DestroyContext(ordinal int) error {
	return check("cuDevicePrimaryCtxReset", cuDevicePrimaryCtxReset(int32(ordinal)))
}

// DeviceUUID is the physical GPU's UUID. gorgonia.org/cu gives this or InstanceUUID, depending on its headers.
func (*Driver) DeviceUUID(ordinal int) (uuid [16]byte, err error) {
	err = check("cuDeviceGetUuid", cuDeviceGetUUID(&uuid, int32(ordinal)))
	return uuid, err
}

// InstanceUUID is the MIG instance's UUID, or the GPU's if the device is not a MIG instance.
func (*Driver) InstanceUUID(ordinal int) (uuid [16]byte, err error) {
	err = check("cuDeviceGetUuid_v2", cuDeviceGetInstanceUUID(&uuid, int32(ordinal)))
	return uuid, err
}
