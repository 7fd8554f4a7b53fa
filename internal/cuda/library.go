package cuda

import (
	"fmt"

	"github.com/ebitengine/purego"
)

// library is a shared library that stays loaded for the life of the process.
type library uintptr

// symbols maps C names to the addresses of the Go function variables that will call them.
type symbols map[string]any

func (l library) bind(table symbols) error {
	for name, function := range table {
		address, err := l.lookup(name)
		if err != nil {
			return fmt.Errorf("it lacks %s", name)
		}
		purego.RegisterFunc(function, address)
	}
	return nil
}
