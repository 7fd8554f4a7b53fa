package gemm8

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/kernels"
)

// CTA is the shape of one: each consumer warpgroup multiplies 64 columns by all its rows.
type CTA struct {
	Decoder            Decoder
	N8Tiles, Consumers int64
}

// Rows is the most that it takes.
func (c CTA) Rows() int64 { return c.N8Tiles * kernels.N8Rows }

// Tiles counts its packed tiles.
func (c CTA) Tiles() int64 { return c.Consumers * kernels.WarpgroupWarps }

// MaxConsumers is what a kernel's registers allow, or 0 if the GPU has no such kernel.
func MaxConsumers(gpu launch.GPU, kernel kernels.Kernel) int64 {
	if _, err := kernel.Find(); err != nil || !gpu.HasWgmma() {
		return 0
	}
	return gpu.Resources(kernel).MaxThreads/kernels.WarpgroupLanes - 1
}

// Layout gives a CTA as many stages as fit, up to kIterations, beside ownBytes of the kernel's own. A CTA that splits K has one
// output tile, and so its epilogue reuses the stages.
func (c CTA) Layout(gpu launch.GPU, weights pack.Layout, kIterations, ownBytes int64, splitsK bool) (kernels.Gemm8Layout, launch.Config) {
	tileScalesAt := c.Rows()*kernels.LineBytes + c.Tiles()*weights.PackedTileBytes
	columnScalesAt := tileScalesAt + c.Tiles()*weights.TileScalesBytes
	rowScalesAt := columnScalesAt
	if c.Decoder == Rounded {
		rowScalesAt += c.Tiles() * kernels.TileColumns * scaleBytes
	}
	var inStages, afterStages int64
	if splitsK {
		inStages = c.Consumers * launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, c.N8Tiles)
	} else {
		afterStages = c.Consumers * launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, kernels.EpilogueN8Tiles)
	}
	gpu.SharedBytesPerBlock -= afterStages + ownBytes
	pipeline, config := gpu.PipelineOf(c.Consumers, rowScalesAt+c.Rows()*scaleBytes, kIterations, inStages)
	epilogueAt := config.SharedBytes
	config.SharedBytes += afterStages + ownBytes
	return kernels.Gemm8Layout{
		Pipeline: pipeline, TileScalesAt: uint32(tileScalesAt), ColumnScalesAt: uint32(columnScalesAt), RowScalesAt: uint32(rowScalesAt),
		EpilogueAt: uint32(epilogueAt), OwnAt: uint32(epilogueAt + afterStages),
	}, config
}
