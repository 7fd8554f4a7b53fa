package device

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/result"
)

// Choice is a parsed --device value.
type Choice struct {
	CPU      bool
	Ordinal  int
	Fallback bool // take the CPU where there is no GPU at all
}

// ParseChoice reads auto, cpu, cuda or cuda:N.
func ParseChoice(text string) (Choice, error) {
	switch text = strings.ToLower(text); text {
	case "auto":
		return Choice{Fallback: true}, nil
	case "cpu":
		return Choice{CPU: true}, nil
	case "cuda":
		return Choice{}, nil
	}
	number, isCUDA := strings.CutPrefix(text, "cuda:")
	ordinal, err := strconv.ParseUint(number, 10, 16)
	if !isCUDA || err != nil {
		return Choice{}, fmt.Errorf("--device: %q is not one of auto, cpu, cuda, cuda:N", text)
	}
	return Choice{Ordinal: int(ordinal)}, nil
}

// Open opens the chosen device. It calls notice when it falls back to the CPU.
func Open(choice Choice, notice func(string)) (Device, error) {
	if choice.CPU {
		return NewCPU(), nil
	}
	gpu, err := OpenGPU(choice.Ordinal)
	switch {
	case err == nil:
		return gpu, nil
	case !errors.Is(err, cuda.ErrNoGPU):
		return nil, Error{err}
	case !choice.Fallback:
		return nil, Error{fmt.Errorf("%w\nuse --device cpu to run without one", err)}
	}
	notice(fmt.Sprintf("running on the CPU, as there is %v", err))
	return NewCPU(), nil
}

// ListGPUs describes the visible GPUs without creating a context on any.
func ListGPUs() ([]result.Device, error) {
	driver, err := cuda.Load()
	if err != nil {
		return nil, err
	}
	count, err := driver.DeviceCount()
	gpus := make([]result.Device, count)
	for ordinal := 0; ordinal < count && err == nil; ordinal++ {
		gpus[ordinal], err = describeGPU(driver, ordinal)
	}
	return gpus, err
}

func describeGPU(driver *cuda.Driver, ordinal int) (result.Device, error) {
	var errs []error
	attribute := func(which cuda.Attribute) int {
		value, err := driver.DeviceAttribute(ordinal, which)
		errs = append(errs, err)
		return value
	}
	name, nameErr := driver.DeviceName(ordinal)
	id, idErr := driver.DeviceUUID(ordinal)
	memory, memoryErr := driver.DeviceMemory(ordinal)
	version, versionErr := driver.Version()
	info := result.Device{
		Kind:        result.CUDA,
		Name:        name,
		Index:       ordinal,
		UUID:        fmt.Sprintf("GPU-%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]),
		Capability:  fmt.Sprintf("%d.%d", attribute(cuda.CapabilityMajor), attribute(cuda.CapabilityMinor)),
		Processors:  attribute(cuda.Multiprocessors),
		MemoryBytes: memory,
		CacheBytes:  int64(attribute(cuda.L2Bytes)),
		Driver:      cuda.DriverRelease(),
		CUDAVersion: cuda.VersionName(version),
	}
	return info, cmp.Or(append(errs, nameErr, idErr, memoryErr, versionErr)...)
}
