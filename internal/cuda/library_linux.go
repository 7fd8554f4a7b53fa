package cuda

import "github.com/ebitengine/purego"

// OpenLibrary loads a shared library, whose symbols stay its own.
func OpenLibrary(path string) (Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return Library(handle), err
}

func (l Library) lookup(name string) (uintptr, error) { return purego.Dlsym(uintptr(l), name) }
