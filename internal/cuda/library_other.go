//go:build !linux

package cuda

import "errors"

var errNotLinux = errors.New("fp4bench loads NVIDIA's libraries on Linux only")

// OpenLibrary loads a shared library, whose symbols stay its own.
func OpenLibrary(string) (Library, error) { return 0, errNotLinux }

func (Library) lookup(string) (uintptr, error) { return 0, errNotLinux }
