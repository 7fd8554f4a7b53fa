package cuda

import (
	"errors"
	"unsafe"
)

// The calls that gorgonia.org/cu lacks. Both bindings use this one copy.
var (
	cuInit                      func(flags uint32) int32
	cuGetErrorString            func(result int32, meaning **byte) int32
	cuStreamBeginCapture        func(s Stream, mode int32) int32
	cuStreamEndCapture          func(s Stream, graph *uintptr) int32
	cuGraphInstantiateWithFlags func(instance *Graph, graph uintptr, flags uint64) int32
	cuGraphDestroy              func(graph uintptr) int32
	cuGraphUpload               func(g Graph, s Stream) int32
	cuGraphLaunch               func(g Graph, s Stream) int32
	cuGraphExecDestroy          func(g Graph) int32
	cuMemHostAlloc              func(host **uint32, bytes int64, flags uint32) int32
	cuMemHostGetDevicePointer   func(p *Pointer, host *uint32, flags uint32) int32
	cuFuncSetAttribute          func(f Function, attribute, value int32) int32
	cuLaunchKernelEx            func(config *launchConfig, f Function, args *unsafe.Pointer, extra uintptr) int32
	cuModuleLoadDataEx          func(m *Module, image *byte, count uint32, options *[2]int32, values *[2]uintptr) int32
	cuOccupancy                 func(blocks *int32, f Function, threads int32, sharedBytes int64) int32
	cuFuncGetParamInfo          func(f Function, index int64, offset, size *int64) int32 // nil before CUDA 12.4

	sharedSymbols = symbols{
		"cuModuleLoadDataEx":           &cuModuleLoadDataEx,
		"cuInit":                       &cuInit,
		"cuGetErrorString":             &cuGetErrorString,
		"cuStreamBeginCapture_v2":      &cuStreamBeginCapture,
		"cuStreamEndCapture":           &cuStreamEndCapture,
		"cuGraphInstantiateWithFlags":  &cuGraphInstantiateWithFlags,
		"cuGraphDestroy":               &cuGraphDestroy,
		"cuGraphUpload":                &cuGraphUpload,
		"cuGraphLaunch":                &cuGraphLaunch,
		"cuGraphExecDestroy":           &cuGraphExecDestroy,
		"cuMemHostAlloc":               &cuMemHostAlloc,
		"cuMemHostGetDevicePointer_v2": &cuMemHostGetDevicePointer,
		"cuFuncSetAttribute":           &cuFuncSetAttribute,
		"cuLaunchKernelEx":             &cuLaunchKernelEx,

		"cuOccupancyMaxActiveBlocksPerMultiprocessor": &cuOccupancy,
	}
)

// Capture turns what enqueue puts on the stream into a graph, without running it.
func (*Driver) Capture(s Stream, enqueue func() error) (Graph, error) {
	const relaxed = 2 // a library may load its kernels at the first call
	if err := check("cuStreamBeginCapture", cuStreamBeginCapture(s, relaxed)); err != nil {
		return 0, err
	}
	var captured uintptr
	enqueueErr := enqueue()
	if err := check("cuStreamEndCapture", cuStreamEndCapture(s, &captured)); err != nil {
		return 0, errors.Join(enqueueErr, err)
	}
	defer cuGraphDestroy(captured)
	if enqueueErr != nil {
		return 0, enqueueErr
	}
	var graph Graph
	if err := check("cuGraphInstantiate", cuGraphInstantiateWithFlags(&graph, captured, 0)); err != nil {
		return 0, err
	}
	return graph, check("cuGraphUpload", cuGraphUpload(graph, s))
}

// LaunchGraph queues one replay.
func (*Driver) LaunchGraph(g Graph, s Stream) error {
	return check("cuGraphLaunch", cuGraphLaunch(g, s))
}

// DestroyGraph releases a graph.
func (*Driver) DestroyGraph(g Graph) error {
	return check("cuGraphExecDestroy", cuGraphExecDestroy(g))
}

// MappedWord allocates a word of host memory that kernels can read while they run.
func (*Driver) MappedWord() (host *uint32, onDevice Pointer, err error) {
	const deviceMap = 2
	if err := check("cuMemHostAlloc", cuMemHostAlloc(&host, 4, deviceMap)); err != nil {
		return nil, 0, err
	}
	err = check("cuMemHostGetDevicePointer", cuMemHostGetDevicePointer(&onDevice, host, 0))
	return host, onDevice, err
}

// AllowSharedBytes lets a function launch with more than the default 48 KiB of shared memory.
func (*Driver) AllowSharedBytes(f Function, bytes int) error {
	const maxDynamicShared = 8
	return check("cuFuncSetAttribute", cuFuncSetAttribute(f, maxDynamicShared, int32(bytes)))
}

// BlocksPerProcessor is how many such blocks of a function fit on one SM at a time.
func (*Driver) BlocksPerProcessor(f Function, threads, sharedBytes int) (int, error) {
	var blocks int32
	err := check("cuOccupancyMaxActiveBlocksPerMultiprocessor", cuOccupancy(&blocks, f, int32(threads), int64(sharedBytes)))
	return int(blocks), err
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block [3]uint32
	sharedBytes uint32
	stream      Stream
	attributes  *launchAttribute
	count       uint32
}

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	id, _ uint32
	value [16]uint32
}

// LaunchEarly is Launch for a kernel that may start before the one ahead of it ends. The kernel must
// execute griddepcontrol.wait before it reads that one's results. It needs compute capability 9.0.
func (*Driver) LaunchEarly(f Function, grid, block Dim, sharedBytes int, s Stream, args []uint64) error {
	const programmaticSerialization = 6
	config := launchConfig{
		sharedBytes: uint32(sharedBytes),
		stream:      s,
		attributes:  &launchAttribute{id: programmaticSerialization, value: [16]uint32{1}},
		count:       1,
	}
	config.grid[0], config.grid[1], config.grid[2] = grid.extents()
	config.block[0], config.block[1], config.block[2] = block.extents()
	return check("cuLaunchKernelEx", cuLaunchKernelEx(&config, f, unsafe.SliceData(argumentPointers(args)), 0))
}
