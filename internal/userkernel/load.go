package userkernel

import (
	"errors"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/userkernel/python"
)

// Loader loads kernels into the process that runs them.
type Loader struct {
	Device device.Device
	// Show receives the compiler's log, warnings included.
	Show func(log string)

	// Python is needed only for a .py kernel. Embedded Python cannot be interrupted, so Overrun should end the
	// process. It is called when an import, prepare or warm-up exceeds CompileLimit.
	Python       python.Interpreter
	CompileLimit time.Duration
	Overrun      func(reason string)

	host *python.Host
}

// Loaded is a Group with its code loaded. Outside the worker its files have no loader, and their plans cannot run.
type Loaded struct {
	group Group
	files []*file
}

// file is a Kernel with its loaded code.
type file struct {
	Kernel
	loader *Loader
	gpu    *device.GPU
	// loadErr fails every case that meets the file's `requires`.
	loadErr error

	// The file's kind decides which of these is set. CUDA source has one module for each configuration.
	modules map[string]*module
	library *sharedLibrary
	script  *loadedScript
}

// Load opens libraries and imports Python files. Source is compiled once a case needs it.
func (l *Loader) Load(g Group) (*Loaded, error) {
	if g.NeedsPython() {
		// Import PyTorch first, before a built-in variant loads a different cuBLASLt.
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
