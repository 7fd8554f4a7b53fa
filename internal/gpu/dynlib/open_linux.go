package dynlib

import "github.com/ebitengine/purego"

// Open loads a shared library, whose symbols stay its own.
func Open(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return Library(handle), err
}

// OpenGlobal loads one whose symbols later libraries may use, as Python's extension modules do.
func OpenGlobal(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_GLOBAL)
	return Library(handle), err
}

func (l Library) lookup(name string) (uintptr, error) { return purego.Dlsym(uintptr(l), name) }
