package device

import (
	"errors"
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Function is a loaded kernel, ours or a user's.
type Function struct {
	gpu         *GPU
	handle      cuda.Function
	sharedBytes int64 // the dynamic shared memory limit set so far
}

// Launch implements Launcher.
func (g *GPU) Launch(buffers Buffers, launches ...launch.Launch) error {
	for _, l := range launches {
		params, err := l.Encode(buffers.Address, g.driver.EncodeTensorMap)
		if err != nil {
			return err
		}
		f, err := g.Function(l.Kernel)
		if err != nil {
			return err
		}
		if err := f.Launch(l.Config, params); err != nil {
			return err
		}
	}
	return nil
}

// Launch enqueues the kernel. Each argument holds at least the bytes of one kernel parameter.
func (f *Function) Launch(config launch.Config, args ...[]byte) error {
	if err := f.allowSharedBytes(config.SharedBytes); err != nil {
		return err
	}
	return f.gpu.driver.Launch(f.handle, config, f.gpu.stream, args...)
}

func (f *Function) allowSharedBytes(bytes int64) error {
	if bytes <= f.sharedBytes {
		return nil
	}
	if err := f.gpu.driver.AllowSharedBytes(f.handle, bytes); err != nil {
		return err
	}
	f.sharedBytes = bytes
	return nil
}

// BlocksPerSM is the kernel's occupancy in this configuration, from the driver.
func (f *Function) BlocksPerSM(config launch.Config) (int64, error) {
	if err := f.allowSharedBytes(config.SharedBytes); err != nil {
		return 0, err
	}
	return f.gpu.driver.BlocksPerProcessor(f.handle, config.Block.Count(), config.SharedBytes)
}

// ParameterSizes lists the size in bytes of each kernel parameter, where the driver can tell.
func (f *Function) ParameterSizes() (sizes []int64, known bool) {
	return f.handle.ParameterSizes()
}

// Function loads one of our kernels, and its module if need be.
func (g *GPU) Function(kernel kernels.Kernel) (*Function, error) {
	if f, loaded := g.functions[kernel]; loaded {
		return f, nil
	}
	entry, err := kernel.Find()
	if err != nil {
		return nil, err
	}
	module, err := g.module(entry.Module.Name)
	if err != nil {
		return nil, err
	}
	f, err := g.FunctionIn(module, entry.Symbol)
	if err != nil {
		return nil, err
	}
	g.functions[kernel] = f
	return f, nil
}

// FunctionIn finds a kernel in a loaded module.
func (g *GPU) FunctionIn(module cuda.Module, symbol string) (*Function, error) {
	handle, err := g.driver.Function(module, symbol)
	return &Function{gpu: g, handle: handle}, err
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

// LoadUserModule loads PTX, a cubin or a fatbin. It also returns the JIT compiler's error log.
func (g *GPU) LoadUserModule(image []byte) (module cuda.Module, log string, err error) {
	return g.driver.LoadUserModule(image)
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
	if err != nil {
		return 0, Error{g.explainLoadFailure(name, err)}
	}
	g.modules[name] = loaded
	return loaded, nil
}

// explainLoadFailure blames the GPU only if it predates Turing. Every later GPU has a build that it can run, so the
// driver is then at fault.
func (d gpuDescription) explainLoadFailure(module string, err error) error {
	switch {
	case errors.Is(err, cuda.ErrOutOfMemory):
		return err
	case d.facts.Capability < launch.Turing:
		return fmt.Errorf("%s has compute capability %s, and the kernels need 7.5 or later: %w", d.info.Name, d.info.Capability, err)
	}
	driver := "the NVIDIA driver"
	if d.info.Driver != "" {
		driver += " " + d.info.Driver
	}
	return fmt.Errorf("%s, for CUDA %s, cannot load the %s kernels on %s: %w\na newer driver may", driver, d.info.CUDAVersion, module, d.info.Name, err)
}
