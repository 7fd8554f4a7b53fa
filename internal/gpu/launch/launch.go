// Package launch describes kernel launches as data. Planners make them from a shape and a GPU's facts with
// no GPU at hand, so they can be printed, tested, and handed to another program.
package launch

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Dim is the size of a grid, a block or a cluster. An extent left at 0 counts as 1.
type Dim struct {
	X int64 `json:"x,omitempty"`
	Y int64 `json:"y,omitempty"`
	Z int64 `json:"z,omitempty"`
}

// Extents gives all three, as the driver takes them.
func (d Dim) Extents() [3]uint32 {
	return [3]uint32{uint32(max(d.X, 1)), uint32(max(d.Y, 1)), uint32(max(d.Z, 1))}
}

// Count is the product of the extents.
func (d Dim) Count() int64 { return max(d.X, 1) * max(d.Y, 1) * max(d.Z, 1) }

// Warps is a CTA of that many warps.
func Warps(count int64) Dim { return Dim{X: count * kernels.WarpLanes} }

// Config is a launch's configuration, without its kernel or parameters.
type Config struct {
	Grid        Dim   `json:"grid"`
	Block       Dim   `json:"block"`
	Cluster     Dim   `json:"cluster,omitzero"`
	SharedBytes int64 `json:"shared_bytes,omitempty"`
	// PDL (programmatic dependent launch) lets the kernel start before the previous one ends. It needs Hopper or later, and a
	// kernel that waits as kernels/common/pdl.cuh says.
	PDL bool `json:"overlap,omitempty"`
}

// Launch is one call of one of our kernels.
type Launch struct {
	Kernel kernels.Kernel `json:"kernel"`
	Config
	// Params is the kernel's struct from package kernels.
	Params any `json:"params"`
}

// Covering has enough CTAs for the items, at perThread items a thread.
func Covering(items, threads, perThread int64) Config {
	return Config{Grid: Dim{X: tensor.CeilDiv(items, threads*perThread)}, Block: Dim{X: threads}}
}

// AcrossColumns has blockIdx.x for the row, and a thread for each of its columns.
func AcrossColumns(rows, columns, threads int64) Config {
	return Config{Grid: Dim{X: rows, Y: tensor.CeilDiv(columns, threads)}, Block: Dim{X: threads}}
}

// TypeOf is a dtype as a template argument.
func TypeOf(dtype tensor.DType) kernels.Type {
	return map[tensor.DType]kernels.Type{
		tensor.BF16: kernels.BF16, tensor.F16: kernels.F16, tensor.F32: kernels.F32, tensor.E4M3: kernels.E4M3, tensor.I8: kernels.S8,
	}[dtype]
}
