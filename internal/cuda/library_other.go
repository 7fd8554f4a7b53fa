//go:build !linux

package cuda

import "errors"

var errNotLinux = errors.New("fp4bench loads NVIDIA's libraries on Linux only")

func openLibrary(string) (library, error) { return 0, errNotLinux }

func (library) lookup(string) (uintptr, error) { return 0, errNotLinux }
