package userkernel

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// planLaunch completes the plan of a kernel in a module: source, PTX or a cubin.
func (f *file) planLaunch(plan *workload.Plan, s *scope, tensors map[string]string) (description string) {
	args := s.arguments("args", tensors)
	plan.Operands = withoutUnread(plan.Operands, buffersOf(args))
	const maxThreads = launch.MaxBlockThreads
	grid, block := s.numbers("grid", 1, math.MaxInt32, math.MaxUint16, math.MaxUint16), s.numbers("block", 1, maxThreads, maxThreads, 64)
	config := launch.Config{
		Grid:        launch.Dim{X: grid[0], Y: grid[1], Z: grid[2]},
		Block:       launch.Dim{X: block[0], Y: block[1], Z: block[2]},
		SharedBytes: s.numbers("shared", 0, math.MaxInt32)[0],
	}
	if config.Block.Count() > maxThreads {
		s.fail("block", fmt.Errorf("%d threads are more than %d", config.Block.Count(), maxThreads))
	}
	entry := s.entry()
	if m := f.modules[f.moduleKey(s.swept)]; m != nil {
		if s.err == nil {
			s.err = m.err
		}
		find := sync.OnceValues(func() (*device.Function, error) { return f.findEntry(m.handle, entry, config, args) })
		plan.OwnBytes, plan.Run = m.own.bytes, m.own.watchFirstCalls(func(b device.Buffers) error {
			function, err := find()
			if err != nil {
				return err
			}
			return function.Launch(config, slices.Collect(slices.Chunk(tensor.View[byte](words(args, b)), 8))...)
		})
	}
	return fmt.Sprintf("a grid of %s, blocks of %d threads", result.SpellExtents([3]int64(grid)), config.Block.Count())
}

// findEntry looks up the entry point, and explains launch mistakes that the driver would miss or only call invalid.
func (f *file) findEntry(m cuda.Module, name string, config launch.Config, args []argument) (*device.Function, error) {
	function, err := f.gpu.FunctionIn(m, name)
	if err != nil {
		return nil, fmt.Errorf(`entry: %w; in C++ a kernel must be extern "C"`, err)
	}
	if most := f.gpu.Facts().SharedBytesPerBlock; config.SharedBytes > most {
		return nil, fmt.Errorf("shared: %d bytes are more than this GPU's %d", config.SharedBytes, most)
	}
	if sizes, known := function.ParameterSizes(); known {
		return function, matchParameters(name, sizes, args)
	}
	return function, nil
}

// matchParameters checks args against the kernel's parameter sizes. An integer may be passed to any parameter wide
// enough for its value, as the driver copies the low bytes.
func matchParameters(entry string, sizes []int64, args []argument) error {
	if len(sizes) != len(args) {
		return fmt.Errorf("args: %d are listed, and %s takes %d", len(args), entry, len(sizes))
	}
	for i, arg := range args {
		switch bits := 8 * sizes[i]; {
		case bits > 64:
			return fmt.Errorf("args: parameter %d of %s has %d bytes; only a shared library can pass a structure", i+1, entry, sizes[i])
		case bits < 64 && arg.buffer != "":
			return fmt.Errorf("args: %s is a tensor, and parameter %d of %s is no pointer", arg.buffer, i+1, entry)
		case arg.isFloat && bits != 32:
			return fmt.Errorf("args: value %d is an f32, and parameter %d of %s is no float", i+1, i+1, entry)
		case bits < 64 && (arg.number >= 1<<bits || arg.number < -1<<(bits-1)):
			return fmt.Errorf("args: %d does not fit the %d bits of parameter %d of %s", arg.number, bits, i+1, entry)
		}
	}
	return nil
}
