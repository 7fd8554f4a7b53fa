package cuda

import "github.com/ebitengine/purego"

func openLibrary(path string) (library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return library(handle), err
}

func (l library) lookup(name string) (uintptr, error) { return purego.Dlsym(uintptr(l), name) }
