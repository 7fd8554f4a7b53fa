package userkernel

import (
	"fmt"
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const maxThreads = 1024

// launch is the pass of a kernel in a module: source, PTX or a cubin.
func (l *Loaded) launch(s *scope, args []argument) (run func(variants.Buffers) error, config string) {
	grid, block := s.numbers("grid", 1, math.MaxInt32, math.MaxUint16, math.MaxUint16), s.numbers("block", 1, maxThreads, maxThreads, 64)
	threads := block[0] * block[1] * block[2]
	if threads > maxThreads {
		s.fail("block", fmt.Errorf("%d threads are more than %d", threads, maxThreads))
	}
	launch := device.Launch{
		Kernel:      device.Kernel{Module: l.Path, Name: s.entry()},
		Grid:        cuda.Dim{X: grid[0], Y: grid[1], Z: grid[2]},
		Block:       cuda.Dim{X: block[0], Y: block[1], Z: block[2]},
		SharedBytes: int(s.numbers("shared", 0, math.MaxInt32)[0]),
	}
	mismatch := sync.OnceValue(func() error { return l.checkLaunch(launch, args) })
	run = func(b variants.Buffers) error {
		if err := mismatch(); err != nil {
			return err
		}
		return l.gpu.LaunchWords(launch, words(args, b))
	}
	return run, fmt.Sprintf("a grid of %d, blocks of %d threads", grid[0]*grid[1]*grid[2], threads)
}

// checkLaunch names what the driver would only call invalid, or would not notice.
func (l *Loaded) checkLaunch(launch device.Launch, args []argument) error {
	name := launch.Kernel.Name
	sizes, known, err := l.gpu.ParameterSizes(launch.Kernel)
	switch most := l.gpu.SharedBytes(); {
	case err != nil:
		return fmt.Errorf(`entry: %w; in C++ a kernel must be extern "C"`, err)
	case int64(launch.SharedBytes) > most:
		return fmt.Errorf("shared: %d bytes are more than this GPU's %d", launch.SharedBytes, most)
	case !known:
		return nil
	}
	return matchParameters(name, sizes, args)
}

// matchParameters allows a number to fill any integer that holds it, as the driver copies its low bytes.
func matchParameters(entry string, sizes []int64, args []argument) error {
	if len(sizes) != len(args) {
		return fmt.Errorf("args: %d are stated, and %s takes %d", len(args), entry, len(sizes))
	}
	for i, arg := range args {
		switch bits := 8 * sizes[i]; {
		case bits > 64:
			return fmt.Errorf("args: parameter %d of %s has %d bytes; only a shared library can pass a structure", i+1, entry, sizes[i])
		case bits < 64 && arg.buffer != "":
			return fmt.Errorf("args: %s is a tensor, and parameter %d of %s is no pointer", arg.buffer, i+1, entry)
		case bits < 64 && (arg.number >= 1<<bits || arg.number < -1<<(bits-1)):
			return fmt.Errorf("args: %d does not fit the %d bits of parameter %d of %s", arg.number, bits, i+1, entry)
		}
	}
	return nil
}
