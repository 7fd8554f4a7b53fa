package cuda

import (
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
)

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

const attributeClusterDimension, attributeProgrammaticSerialization = 4, 6

func newLaunchConfig(c launch.Config, s Stream) *launchConfig {
	var attributes []launchAttribute
	if c.Cluster.Count() > 1 {
		blocks := c.Cluster.Extents()
		attributes = append(attributes, launchAttribute{id: attributeClusterDimension, value: [16]uint32{blocks[0], blocks[1], blocks[2]}})
	}
	if c.PDL {
		attributes = append(attributes, launchAttribute{id: attributeProgrammaticSerialization, value: [16]uint32{1}})
	}
	return &launchConfig{
		grid: c.Grid.Extents(), block: c.Block.Extents(), sharedBytes: uint32(c.SharedBytes), stream: s,
		attributes: unsafe.SliceData(attributes), count: uint32(len(attributes)),
	}
}

// Launch enqueues a kernel. Each argument holds at least the bytes of one kernel parameter.
func (*Driver) Launch(f Function, c launch.Config, s Stream, args ...[]byte) error {
	pointers := make([]unsafe.Pointer, len(args))
	for i, arg := range args {
		pointers[i] = unsafe.Pointer(unsafe.SliceData(arg))
	}
	return check("cuLaunchKernelEx", cuLaunchKernelEx(newLaunchConfig(c, s), f, unsafe.SliceData(pointers), 0))
}

// ClustersAtOnce is the maximum number of active clusters for a launch, or 0 if the driver refuses its cluster size.
func (*Driver) ClustersAtOnce(f Function, c launch.Config) int64 {
	var clusters int32
	if status := cuOccupancyClusters(&clusters, f, newLaunchConfig(c, 0)); status != 0 {
		return 0
	}
	return int64(clusters)
}
