package dynlib

import "github.com/ebitengine/purego"

// Open loads a shared library with RTLD_LOCAL.
func Open(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return Library(handle), err
}

// OpenGlobal loads a shared library with RTLD_GLOBAL, which Python's extension modules need of libpython.
func OpenGlobal(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	return Library(handle), err
}

func (l Library) lookup(name string) (uintptr, error) { return purego.Dlsym(uintptr(l), name) }
