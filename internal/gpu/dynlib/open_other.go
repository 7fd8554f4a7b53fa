//go:build !linux

package dynlib

import "errors"

var errNotLinux = errors.New("fp4bench loads shared libraries on Linux only")

// Open always fails outside Linux.
func Open(string) (Library, error) { return 0, errNotLinux }

// OpenGlobal always fails outside Linux.
func OpenGlobal(string) (Library, error) { return 0, errNotLinux }

func (Library) lookup(string) (uintptr, error) { return 0, errNotLinux }
