// Package kernels embeds the compiled CUDA modules, so that building fp4bench needs no CUDA toolkit, and
// gives Go their names, parameter structs and constants. Those are in generated.go, and their comments are in
// each folder's params.cuh.
package kernels

import (
	"embed"
	"fmt"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

//go:embed built
var built embed.FS

// Kernel is a kernel's name in the source, with any template arguments.
type Kernel string

// Type is a C++ type that is a template argument.
type Type string

// Pointer is an address within an operand, which is known only when the kernel is launched.
type Pointer struct {
	Operand string `json:"operand"`
	Offset  int64  `json:"offset,omitempty"`
}

// Null is for a pointer that the kernel does not use.
var Null Pointer

// At points to the start of an operand.
func At(operand string) Pointer { return Pointer{Operand: operand} }

// Plus adds a byte offset.
func (p Pointer) Plus(bytes int64) Pointer { return Pointer{p.Operand, p.Offset + bytes} }

// TensorMap is a TMA descriptor of a 2-D byte tensor, with swizzled boxes of 128 bytes by BoxRows rows. The driver
// encodes it at launch, once the address is known. A box far out of bounds can be slow, depending on that address.
type TensorMap struct {
	Start    Pointer `json:"start"`
	Rows     int64   `json:"rows"`
	RowBytes int64   `json:"row_bytes"`
	BoxRows  int64   `json:"box_rows"`
}

func instance(template string, arguments ...any) string {
	spelled := make([]string, len(arguments))
	for i, argument := range arguments {
		spelled[i] = fmt.Sprint(argument)
	}
	return template + "<" + strings.Join(spelled, ", ") + ">"
}

// Modules is every module's manifest.
var Modules = sync.OnceValue(func() []manifest.Module {
	modules, err := manifest.ReadAll(built)
	if err != nil {
		panic(err) // they are part of the binary
	}
	return modules
})

// Entry is a kernel's manifest entry, with its module.
type Entry struct {
	manifest.Kernel
	Module *manifest.Module
}

var entries = sync.OnceValue(func() map[Kernel]Entry {
	all, modules := map[Kernel]Entry{}, Modules()
	for i := range modules {
		for name, kernel := range modules[i].Kernels {
			if _, listed := all[Kernel(name)]; !listed {
				all[Kernel(name)] = Entry{kernel, &modules[i]}
			}
		}
	}
	return all
})

// Find looks a kernel up. It fails for a template instance that no module instantiates.
func (k Kernel) Find() (Entry, error) {
	if entry, found := entries()[k]; found {
		return entry, nil
	}
	return Entry{}, fmt.Errorf("no module has the kernel %s", k)
}

// Image is the fatbin of the named module.
func Image(module string) ([]byte, error) {
	compressed, err := built.ReadFile(manifest.ImagePath(module))
	if err != nil {
		return nil, err
	}
	return zstd.DecodeTo(nil, compressed)
}
