package device

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/result"
)

// Choice is a parsed --device value.
type Choice struct {
	CPU      bool
	Ordinal  int
	Fallback bool // use the CPU if there is no GPU at all
}

// ParseChoice reads auto, cpu, cuda or cuda:N.
func ParseChoice(text string) (Choice, error) {
	text = strings.ToLower(text)
	switch text {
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

// LacksFP4Cores reports whether the choice is a GPU older than Blackwell. It creates no context, and leaves errors to Open.
func (c Choice) LacksFP4Cores() bool {
	const blackwell = 10
	if c.CPU {
		return false
	}
	driver, err := cuda.Load()
	if err != nil {
		return false
	}
	major, err := driver.DeviceAttribute(c.Ordinal, cuda.CapabilityMajor)
	return err == nil && major < blackwell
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
	if err != nil {
		return nil, err
	}
	var gpus []result.Device
	for ordinal := range count {
		described, err := describeGPU(driver, ordinal)
		if err != nil {
			return nil, err
		}
		gpus = append(gpus, described.info)
	}
	return gpus, nil
}
