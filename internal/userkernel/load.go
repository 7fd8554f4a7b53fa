package userkernel

import (
	"errors"
	"slices"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
)

// Loader brings kernels into the process that runs them.
type Loader struct {
	Device device.Device
	// Show receives a compiler's lines, warnings included.
	Show func(log string)

	// Python is needed only for a .py kernel. Nothing can stop its code, so Overrun should end the process when
	// importing, preparing or warming up has taken CompileLimit.
	Python       python.Interpreter
	CompileLimit time.Duration
	Overrun      func(reason string)

	host *python.Host
}

// Loaded is a group in the process that runs it. Elsewhere its files have no loader, and only describe their plans.
type Loaded struct {
	group Group
	files []*file
}

// file is a kernel, and whatever of it has been loaded.
type file struct {
	Kernel
	loader *Loader
	gpu    *device.GPU
	// loadErr fails each case that the file takes.
	loadErr error

	// Its kind decides which of these it has. Source has a module for each combination of its sweeps.
	modules map[string]*module
	library *sharedLibrary
	script  *loadedScript
}

// Load opens libraries and imports Python files. Source is compiled once a case needs it.
func (l *Loader) Load(g Group) (*Loaded, error) {
	if slices.ContainsFunc(g, Kernel.IsPython) {
		// This comes before our own variants load a cuBLASLt that is not PyTorch's.
		if err := l.startPython(); err != nil {
			return nil, err
		}
	}
	loaded := g.unloaded()
	for _, f := range loaded.files {
		f.loader, f.modules = l, map[string]*module{}
		f.gpu, _ = l.Device.(*device.GPU)
		switch f.kind() {
		case library:
			f.library, f.loadErr = openLibrary(f.gpu, f.Path)
		case script:
			f.script, f.loadErr = l.importScript(f.Kernel)
		}
	}
	return loaded, nil
}

// Release implements isolate.Kernel.
func (l *Loaded) Release() (err error) {
	for _, f := range l.files {
		if f.library != nil {
			err = errors.Join(err, f.library.releaseAll())
		}
		if f.script != nil {
			err = errors.Join(err, f.script.releaseCase())
		}
	}
	return err
}
