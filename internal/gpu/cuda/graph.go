package cuda

import (
	"errors"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
)

var (
	cuStreamBeginCapture          func(s Stream, mode int32) int32
	cuStreamEndCapture            func(s Stream, graph *Graph) int32
	cuGraphInstantiateWithFlags   func(replay *Replay, graph Graph, flags uint64) int32
	cuGraphDestroy                func(graph Graph) int32
	cuGraphUpload                 func(r Replay, s Stream) int32
	cuGraphLaunch                 func(r Replay, s Stream) int32
	cuGraphExecDestroy            func(r Replay) int32
	cuGraphGetNodes               func(graph Graph, nodes *Node, count *int64) int32
	cuGraphNodeGetType            func(node Node, kind *int32) int32
	cuGraphKernelNodeGetParams    func(node Node, params *kernelNodeParams) int32
	cuGraphKernelNodeGetAttribute func(node Node, attribute int32, value *cacheWindow) int32
	cuGraphKernelNodeSetAttribute func(node Node, attribute int32, value *cacheWindow) int32
	cuKernelGetFunction           func(f *Function, kernel uintptr) int32

	graphSymbols = dynlib.Symbols{
		"cuStreamBeginCapture_v2":       &cuStreamBeginCapture,
		"cuStreamEndCapture":            &cuStreamEndCapture,
		"cuGraphInstantiateWithFlags":   &cuGraphInstantiateWithFlags,
		"cuGraphDestroy":                &cuGraphDestroy,
		"cuGraphUpload":                 &cuGraphUpload,
		"cuGraphLaunch":                 &cuGraphLaunch,
		"cuGraphExecDestroy":            &cuGraphExecDestroy,
		"cuGraphGetNodes":               &cuGraphGetNodes,
		"cuGraphNodeGetType":            &cuGraphNodeGetType,
		"cuGraphKernelNodeGetParams_v2": &cuGraphKernelNodeGetParams,
		"cuGraphKernelNodeGetAttribute": &cuGraphKernelNodeGetAttribute,
		"cuGraphKernelNodeSetAttribute": &cuGraphKernelNodeSetAttribute,
		"cuKernelGetFunction":           &cuKernelGetFunction,
	}
)

// Capture captures the work that enqueue puts on the stream into a CUDA graph, without running it.
func (*Driver) Capture(s Stream, enqueue func() error) (Graph, error) {
	const relaxed = 2 // a library may load its kernels at the first call
	if err := check("cuStreamBeginCapture", cuStreamBeginCapture(s, relaxed)); err != nil {
		return 0, err
	}
	var graph Graph
	enqueueErr := enqueue()
	endErr := check("cuStreamEndCapture", cuStreamEndCapture(s, &graph))
	switch {
	case enqueueErr != nil && endErr == nil:
		return 0, errors.Join(enqueueErr, graph.Destroy())
	case enqueueErr != nil:
		return 0, enqueueErr // the capture's own error only says that there was an earlier one
	}
	return graph, endErr
}

// Destroy releases a graph. Executable graphs instantiated from it stay valid.
func (g Graph) Destroy() error { return check("cuGraphDestroy", cuGraphDestroy(g)) }

// Instantiate makes an executable graph, and uploads it on the stream.
func (g Graph) Instantiate(s Stream) (Replay, error) {
	var replay Replay
	if err := check("cuGraphInstantiate", cuGraphInstantiateWithFlags(&replay, g, 0)); err != nil {
		return 0, err
	}
	return replay, check("cuGraphUpload", cuGraphUpload(replay, s))
}

// Launch queues the graph's work once.
func (r Replay) Launch(s Stream) error { return check("cuGraphLaunch", cuGraphLaunch(r, s)) }

// Destroy releases the executable graph.
func (r Replay) Destroy() error { return check("cuGraphExecDestroy", cuGraphExecDestroy(r)) }

// Node is a CUgraphNode, such as a kernel, memcpy or memset node.
type Node uintptr

// Nodes lists the graph's nodes.
func (g Graph) Nodes() ([]Node, error) {
	var count int64
	if err := check("cuGraphGetNodes", cuGraphGetNodes(g, nil, &count)); err != nil || count == 0 {
		return nil, err
	}
	nodes := make([]Node, count)
	err := check("cuGraphGetNodes", cuGraphGetNodes(g, &nodes[0], &count))
	return nodes, err
}

// IsKernel reports whether the node is a kernel node. The methods below are for kernel nodes only.
func (n Node) IsKernel() bool {
	const kernelNode = 0
	var kind int32
	status := cuGraphNodeGetType(n, &kind)
	return status == 0 && kind == kernelNode
}

// kernelNodeParams is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNodeParams struct {
	function    Function
	grid, block [3]uint32
	sharedBytes uint32
	arguments   *unsafe.Pointer
	_           uintptr
	// kernel takes the place of function for a launch that came through the CUDA runtime.
	kernel, _ uintptr
}

// KernelCall is what a node launches.
type KernelCall struct {
	Function Function
	Config   launch.Config
	// Arguments holds each parameter's bytes. Drivers before CUDA 12.4 cannot tell them.
	Arguments [][]byte
}

// Call reads a kernel node's parameters. The arguments are valid as long as the graph is.
func (n Node) Call() (KernelCall, error) {
	var p kernelNodeParams
	if err := check("cuGraphKernelNodeGetParams", cuGraphKernelNodeGetParams(n, &p)); err != nil {
		return KernelCall{}, err
	}
	if p.function == 0 {
		if err := check("cuKernelGetFunction", cuKernelGetFunction(&p.function, p.kernel)); err != nil {
			return KernelCall{}, err
		}
	}
	dim := func(extents [3]uint32) launch.Dim {
		return launch.Dim{X: int64(extents[0]), Y: int64(extents[1]), Z: int64(extents[2])}
	}
	call := KernelCall{Function: p.function, Config: launch.Config{Grid: dim(p.grid), Block: dim(p.block), SharedBytes: int64(p.sharedBytes)}}
	if sizes, _ := p.function.ParameterSizes(); p.arguments != nil {
		for i, argument := range unsafe.Slice(p.arguments, len(sizes)) {
			call.Arguments = append(call.Arguments, unsafe.Slice((*byte)(argument), sizes[i]))
		}
	}
	return call, nil
}

// cacheWindow is a CUlaunchAttributeValue that holds a CUaccessPolicyWindow.
type cacheWindow struct {
	_                 Pointer
	bytes             int64
	_                 float32
	hitProp, missProp int32
	_                 [9]int32
}

const attributeCacheWindow = 1

// HasPersistingWindow reports whether the node has an access policy window that makes lines persist in L2.
func (n Node) HasPersistingWindow() bool {
	const persisting = 2
	var window cacheWindow
	status := cuGraphKernelNodeGetAttribute(n, attributeCacheWindow, &window)
	return status == 0 && window.bytes > 0 && (window.hitProp == persisting || window.missProp == persisting)
}

// RemoveWindow clears the node's access policy window.
func (n Node) RemoveWindow() error {
	return check("cuGraphKernelNodeSetAttribute", cuGraphKernelNodeSetAttribute(n, attributeCacheWindow, &cacheWindow{}))
}
