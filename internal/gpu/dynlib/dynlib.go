// Package dynlib calls C functions in shared libraries, without cgo.
package dynlib

import (
	"fmt"

	"github.com/ebitengine/purego"
)

// Library is a shared library that stays loaded for the life of the process.
type Library uintptr

// Symbols maps C names to the addresses of the Go function variables that will call them.
type Symbols = map[string]any

// Bind points function variables at the C functions of those names.
func (l Library) Bind(table Symbols) error {
	for name, function := range table {
		address, err := l.lookup(name)
		if err != nil {
			return fmt.Errorf("it lacks %s", name)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}
