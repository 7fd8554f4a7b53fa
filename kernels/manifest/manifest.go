// Package manifest describes what the kernel build made: each module's kernels, their parameter structs,
// and the constants that they share with Go. The build writes one as kernels/built/MODULE.json.
package manifest

// Module is one compiled .cu file.
type Module struct {
	Name string `json:"name"`
	// Source is the .cu file. Hashes holds the SourceHash of it and of each header that it includes, by path.
	Source string            `json:"source"`
	Hashes map[string]string `json:"hashes"`
	// Recipe is the compiler's release and flags, and ImageHash the SHA-256 of the fatbin.
	Recipe    string `json:"recipe"`
	ImageHash string `json:"image_hash"`

	Constants map[string]int64  `json:"constants"`
	Structs   map[string]Struct `json:"structs"`
	// Kernels is keyed by the name in the source, with any template arguments: floor_read<4>.
	Kernels map[string]Kernel `json:"kernels"`
}

// Kernel is one entry point.
type Kernel struct {
	Symbol string `json:"symbol"`
	// Params names the struct that is the kernel's only parameter.
	Params string `json:"params"`
	// Builds is keyed by __CUDA_ARCH__.
	Builds map[int]Resources `json:"builds"`
}

// Resources is a kernel's resource usage on one architecture.
type Resources struct {
	Registers int64 `json:"registers"`
	// MaxThreads is the kernel's __launch_bounds__, or 0 without one.
	MaxThreads        int64 `json:"max_threads,omitempty"`
	StaticSharedBytes int64 `json:"static_shared_bytes,omitempty"`
}

// Struct is a parameter struct, or a struct nested in one.
type Struct struct {
	Size   int64   `json:"size"`
	Fields []Field `json:"fields"`
}

// Field is one member of a struct.
type Field struct {
	Name string `json:"name"`
	// Type is Pointer, TensorMap, a Go number type, bool, or the name of another struct.
	Type   string `json:"type"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
}

// The Types of the fields that depend on an operand's address.
const (
	Pointer   = "Pointer"
	TensorMap = "TensorMap"
)
