// Package swizzle plans the kernel of kernels/swizzle, which lays out block scales for Blackwell's block-scaled GEMMs.
package swizzle

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/kernels"
)

// Tiles is the layout as a kernel's parameter.
func Tiles(t quant.ScaleTiles) kernels.ScaleTiles {
	return kernels.ScaleTiles{Rows: t.Rows, Columns: t.Columns}
}

// Scales writes all of the swizzled tensor, padding included, from row-major scales.
func Scales(tiles quant.ScaleTiles, swizzled, rowMajor kernels.Pointer) launch.Launch {
	return launch.Launch{
		Kernel: kernels.SwizzleScales, Config: launch.Covering(tiles.Spec("").Bytes(), 256, 1),
		Params: kernels.SwizzleScalesParams{RowMajor: rowMajor, Swizzled: swizzled, Tiles: Tiles(tiles)},
	}
}
