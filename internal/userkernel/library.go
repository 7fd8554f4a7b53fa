package userkernel

import (
	"fmt"
	"path/filepath"
	"slices"
	"unsafe"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/dynlib"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// sharedLibrary is the interface of include/fp4bench.h. A NULL result, which means success, arrives as "".
type sharedLibrary struct {
	prepare func(state *uintptr, args *uint64, stream cuda.Stream) string
	run     func(state uintptr, args *uint64, stream cuda.Stream) string
	release func(state uintptr)

	own *ownMemory
	// states has one entry for each configuration of the current case.
	states []*libraryState
}

// libraryState is the *state from one call of fp4bench_prepare.
type libraryState struct {
	handle uintptr
	ready  bool
}

func openLibrary(gpu *device.GPU, path string) (*sharedLibrary, error) {
	path, err := filepath.Abs(path) // dlopen would search the library path for a bare name
	if err != nil {
		return nil, err
	}
	l := &sharedLibrary{own: &ownMemory{gpu: gpu}}
	var opened dynlib.Library
	err = l.own.watch(func() (err error) {
		opened, err = dynlib.Open(path)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("it does not load: %w", err)
	}
	if err := opened.Bind(dynlib.Symbols{"fp4bench_prepare": &l.prepare, "fp4bench_run": &l.run, "fp4bench_release": &l.release}); err != nil {
		return nil, fmt.Errorf("%w: define all three functions of fp4bench.h", err)
	}
	return l, nil
}

func (l *sharedLibrary) callPrepare(state *libraryState, args []uint64, stream cuda.Stream) error {
	l.callRelease(state)
	if message := l.prepare(&state.handle, unsafe.SliceData(args), stream); message != "" {
		return fmt.Errorf("fp4bench_prepare: %s", message)
	}
	state.ready = true
	return nil
}

func (l *sharedLibrary) callRun(state *libraryState, args []uint64, stream cuda.Stream) error {
	if message := l.run(state.handle, unsafe.SliceData(args), stream); message != "" {
		return fmt.Errorf("fp4bench_run: %s", message)
	}
	return nil
}

func (l *sharedLibrary) callRelease(state *libraryState) {
	if state.ready {
		l.release(state.handle)
	}
	*state = libraryState{}
}

func (l *sharedLibrary) releaseAll() error {
	return l.own.watch(func() error {
		for _, state := range l.states {
			l.callRelease(state)
		}
		l.states = nil
		return nil
	})
}

// planLibrary completes the plan of a shared library. With a `prepared` buffer, fp4bench_prepare fills that from the
// inputs. Without one it gets no tensors, and runs just before the first pass.
func (f *file) planLibrary(plan *workload.Plan, s *scope, inputs []tensor.Spec, tensors map[string]string) {
	args := s.arguments("args", tensors)
	plan.Operands = withoutUnread(plan.Operands, append(buffersOf(args), prepared))
	var prepareArgs []argument
	l, state := f.library, &libraryState{}
	prepare := func(b device.Buffers) error { return l.callPrepare(state, words(prepareArgs, b), f.gpu.Stream()) }
	seen := map[string]string{}
	if i := slices.IndexFunc(plan.Operands, func(o workload.Operand) bool { return o.Name == prepared }); i >= 0 {
		o := &plan.Operands[i]
		o.Source += s.swept.String() // one buffer for each configuration
		o.Prepare = func(b device.Buffers) error { return l.own.watch(func() error { return prepare(b) }) }
		seen[prepared] = o.Source
		for _, input := range inputs {
			seen[input.Name] = input.Name
		}
	}
	prepareArgs = s.arguments("prepare-args", seen)
	if l == nil {
		return
	}
	l.states = append(l.states, state)
	plan.OwnBytes, plan.Run = l.own.bytes, l.own.watchFirstCalls(func(b device.Buffers) error {
		if !state.ready {
			if err := prepare(nil); err != nil {
				return err
			}
		}
		return l.callRun(state, words(args, b), f.gpu.Stream())
	})
}
