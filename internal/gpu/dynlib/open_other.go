//go:build !linux

package dynlib

import "errors"

var errNotLinux = errors.New("fp4bench loads shared libraries on Linux only")

// Open loads a shared library, whose symbols stay its own.
func Open(string) (Library, error) { return 0, errNotLinux }

// OpenGlobal loads one whose symbols later libraries may use, as Python's extension modules do.
func OpenGlobal(string) (Library, error) { return 0, errNotLinux }

func (Library) lookup(string) (uintptr, error) { return 0, errNotLinux }
