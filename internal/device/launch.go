package device

import (
	"cmp"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// CommonModule holds the kernels that belong to no workload.
const CommonModule = "common"

// Kernel names a function in an embedded module, or in one that AddModule loaded.
type Kernel struct{ Module, Name string }

// Launch is a kernel with its launch shape.
type Launch struct {
	Kernel  Kernel
	Grid    cuda.Dim
	Threads int64
	// Block takes the place of Threads, for a block with several dimensions.
	Block       cuda.Dim
	SharedBytes int
	// Early lets the kernel start under the one before it: see cuda.Driver.LaunchEarly.
	Early bool
}

type function struct {
	handle      cuda.Function
	sharedBytes int // the most that it has been allowed
}

// Covering gives a kernel enough blocks for every thread to take perThread of the items.
func Covering(kernel Kernel, items, threads, perThread int64) Launch {
	return Launch{Kernel: kernel, Grid: cuda.Dim{X: tensor.CeilDiv(items, threads*perThread)}, Threads: threads}
}

// Strided fills the GPU with a kernel whose threads loop over the work.
func (g *GPU) Strided(kernel Kernel) Launch {
	return Launch{Kernel: kernel, Grid: cuda.Dim{X: 8 * int64(g.info.Processors)}, Threads: 256}
}

// SharedBytes is the most shared memory that a block can have.
func (g *GPU) SharedBytes() int64 { return int64(g.sharedBytes) }

// Wave is how many of a launch's blocks the GPU runs at a time.
func (g *GPU) Wave(l Launch) (int64, error) {
	f, err := g.function(l.Kernel)
	if err != nil {
		return 0, err
	}
	blocks, err := g.driver.BlocksPerProcessor(f.handle, int(l.Threads), l.SharedBytes)
	return int64(blocks * g.info.Processors), err
}

// Stream is the stream that all work goes to, for libraries that launch their own kernels.
func (g *GPU) Stream() cuda.Stream { return g.stream }

// Launch queues a kernel. Each argument is a Buffer, a pointer, an int64, a uint64 or a bool.
func (g *GPU) Launch(l Launch, args ...any) error {
	words := make([]uint64, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Buffer:
			words[i] = uint64(arg.pointer)
		case cuda.Pointer:
			words[i] = uint64(arg)
		case int64:
			words[i] = uint64(arg)
		case uint64:
			words[i] = arg
		case bool:
			if arg {
				words[i] = 1
			}
		default:
			return fmt.Errorf("%s: argument %d is a %T, which does not fill 8 bytes", l.Kernel.Name, i, arg)
		}
	}
	return g.LaunchWords(l, words)
}

// LaunchWords queues a kernel whose arguments are the low bytes of these words.
func (g *GPU) LaunchWords(l Launch, words []uint64) error {
	f, err := g.function(l.Kernel)
	if err != nil {
		return err
	}
	if l.SharedBytes > f.sharedBytes {
		if err := g.driver.AllowSharedBytes(f.handle, l.SharedBytes); err != nil {
			return err
		}
		f.sharedBytes = l.SharedBytes
	}
	launch := g.driver.Launch
	if l.Early {
		launch = g.driver.LaunchEarly
	}
	return launch(f.handle, l.Grid, cmp.Or(l.Block, cuda.Dim{X: l.Threads}), l.SharedBytes, g.stream, words)
}

// Arch is the architecture that the loaded build of a module was compiled for, such as 900.
// Under CUDA_FORCE_PTX_JIT=1 it is the portable build's on any GPU.
func (g *GPU) Arch(module string) (int, error) {
	loaded, err := g.module(module)
	if err != nil {
		return 0, err
	}
	address, err := g.driver.Global(loaded, "module_arch")
	if err != nil {
		return 0, err
	}
	arch := make([]uint32, 1)
	err = g.driver.Download(tensor.View[byte](arch), address)
	return int(arch[0]), err
}

// AddModule loads PTX, a cubin or a fatbin under a name. The log holds the assembler's complaints.
func (g *GPU) AddModule(name string, image []byte) (log string, err error) {
	loaded, log, err := g.driver.LoadForeign(image)
	if err == nil {
		g.modules[name] = loaded
	}
	return log, err
}

// ParameterSizes lists the bytes of each of a kernel's parameters, where the driver can tell.
func (g *GPU) ParameterSizes(kernel Kernel) (sizes []int64, known bool, err error) {
	f, err := g.function(kernel)
	if err != nil {
		return nil, false, err
	}
	sizes, known = g.driver.ParameterSizes(f.handle)
	return sizes, known, nil
}

// Compiler loads an NVRTC that suits the driver.
func (g *GPU) Compiler() (*cuda.Compiler, error) {
	version, err := g.driver.Version()
	if err != nil {
		return nil, err
	}
	return cuda.LoadCompiler(version)
}

func (g *GPU) module(name string) (cuda.Module, error) {
	if loaded, ok := g.modules[name]; ok {
		return loaded, nil
	}
	image, err := kernels.Image(name)
	if err != nil {
		return 0, err
	}
	loaded, err := g.driver.LoadModule(image)
	if err == nil {
		g.modules[name] = loaded
	}
	return loaded, err
}

func (g *GPU) function(kernel Kernel) (*function, error) {
	if f, ok := g.functions[kernel]; ok {
		return f, nil
	}
	module, err := g.module(kernel.Module)
	if err != nil {
		return nil, err
	}
	handle, err := g.driver.Function(module, kernel.Name)
	if err != nil {
		return nil, err
	}
	g.functions[kernel] = &function{handle: handle}
	return g.functions[kernel], nil
}
