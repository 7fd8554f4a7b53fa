package gemm8

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// CTA is the shape of one. Each of Warpgroups multiplies 64 columns of each side by N8Tiles of rows, or with Swapped, the reverse.
type CTA struct {
	Decoder                    Decoder
	N8Tiles, Warpgroups, Sides int64
	// ConsumerGroups is 2 where a second set of warpgroups takes every other K tile.
	ConsumerGroups int64
}

// Consumers counts all its consumer warpgroups.
func (c CTA) Consumers() int64 { return c.ConsumerGroups * c.Warpgroups }

func (c CTA) extents() (rows, columns int64) {
	rows, columns = c.N8Tiles*kernels.N8Rows, c.Sides*c.Warpgroups*kernels.WarpgroupWarps*kernels.TileColumns
	if c.Decoder == Swapped {
		return columns, rows
	}
	return rows, columns
}

// Rows is the most that it takes.
func (c CTA) Rows() int64 {
	rows, _ := c.extents()
	return rows
}

// Tiles counts its packed tiles.
func (c CTA) Tiles() int64 {
	_, columns := c.extents()
	return columns / kernels.TileColumns
}

// TransposeBytes is the epilogue's buffers, for that many n8 tiles at a time.
func (c CTA) TransposeBytes(n8Tiles int64) int64 {
	return c.Consumers() * launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, n8Tiles)
}

// Extras is a CTA's shared memory beside its stages.
type Extras struct {
	// Epilogue follows the stages, and Own follows that. InStages is an epilogue's that reuses the stages.
	Epilogue, Own, InStages int64
}

// Layout gives a CTA as many stages as fit, up to kIterations.
func (c CTA) Layout(gpu launch.GPU, weights pack.Layout, kIterations int64, extras Extras) (kernels.Gemm8Layout, launch.Config) {
	tilesAt := c.Rows() * kernels.LineBytes
	tileScalesAt := tilesAt + c.Tiles()*weights.PackedTileBytes
	columnScalesAt := tileScalesAt + c.Tiles()*weights.TileScalesBytes
	rowScalesAt := columnScalesAt
	if c.Decoder == Rounded {
		rowScalesAt += c.Tiles() * kernels.TileColumns * scaleBytes
	}
	gpu.SharedBytesPerBlock -= extras.Epilogue + extras.Own
	stageBytes := rowScalesAt + c.Rows()*scaleBytes
	// A stage always serves the same consumer group.
	depth := min(tensor.RoundUp(kIterations, c.ConsumerGroups), gpu.MaxPipelineDepth(stageBytes)) / c.ConsumerGroups * c.ConsumerGroups
	pipeline, config := gpu.PipelineOf(c.Consumers(), stageBytes, depth, extras.InStages)
	epilogueAt := config.SharedBytes
	config.SharedBytes += extras.Epilogue + extras.Own
	return kernels.Gemm8Layout{
		Pipeline: pipeline, TilesAt: uint32(tilesAt), TileScalesAt: uint32(tileScalesAt), ColumnScalesAt: uint32(columnScalesAt), RowScalesAt: uint32(rowScalesAt),
		EpilogueAt: uint32(epilogueAt), OwnAt: uint32(epilogueAt + extras.Epilogue),
	}, config
}
