package device

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
)

// gpuDescription is what the driver reports of a GPU without creating a context.
type gpuDescription struct {
	info  result.Device
	facts launch.GPU
	// instanceUUID is how NVML names our MIG instance, or else the GPU.
	instanceUUID string
	integrated   bool
}

func describeGPU(driver *cuda.Driver, ordinal int) (d gpuDescription, err error) {
	var major, minor, integrated int64
	for attribute, into := range map[cuda.Attribute]*int64{
		cuda.CapabilityMajor: &major, cuda.CapabilityMinor: &minor, cuda.Integrated: &integrated,
		cuda.Multiprocessors: &d.facts.SMs, cuda.L2Bytes: &d.facts.CacheBytes,
		cuda.ThreadsPerSM: &d.facts.ThreadsPerSM, cuda.BlocksPerSM: &d.facts.BlocksPerSM,
		cuda.SharedBytesPerSM: &d.facts.SharedBytesPerSM, cuda.SharedBytesOptIn: &d.facts.SharedBytesPerBlock,
		cuda.ReservedSharedBytes: &d.facts.ReservedSharedBytes,
	} {
		value, err := driver.DeviceAttribute(ordinal, attribute)
		if err != nil {
			return d, err
		}
		*into = int64(value)
	}
	d.facts.Capability, d.integrated = int(100*major+10*minor), integrated != 0
	d.info = result.Device{
		Kind: result.CUDA, Index: ordinal, Capability: fmt.Sprintf("%d.%d", major, minor),
		Processors: int(d.facts.SMs), CacheBytes: d.facts.CacheBytes, Driver: cuda.DriverRelease(),
	}
	d.info.Name, err = driver.DeviceName(ordinal)
	if err != nil {
		return d, err
	}
	d.info.MemoryBytes, err = driver.DeviceMemory(ordinal)
	if err != nil {
		return d, err
	}
	version, err := driver.Version()
	if err != nil {
		return d, err
	}
	d.info.CUDAVersion = cuda.VersionName(version)
	d.info.UUID, d.instanceUUID, err = identify(driver, ordinal)
	return d, err
}

func identify(driver *cuda.Driver, ordinal int) (gpuUUID, instanceUUID string, err error) {
	spell := func(kind string, id [16]byte) string {
		return fmt.Sprintf("%s-%x-%x-%x-%x-%x", kind, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	}
	gpu, err := driver.DeviceUUID(ordinal)
	if err != nil {
		return "", "", err
	}
	instance, err := driver.InstanceUUID(ordinal)
	if instance == gpu {
		return spell("GPU", gpu), spell("GPU", gpu), err
	}
	return spell("GPU", gpu), spell("MIG", instance), err
}
