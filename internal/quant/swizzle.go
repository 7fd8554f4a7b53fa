package quant

import "github.com/fp4bench/fp4bench/internal/tensor"

// The values of --scale-layout.
const (
	RowMajor = "row-major"
	Swizzled = "swizzled"
)

// ScaleLayouts begins with the default.
var ScaleLayouts = []string{RowMajor, Swizzled}

// A tile of swizzled scales has 32 lines of 16 bytes. Line i holds the four scales of each of rows i, i + 32, i + 64 and i + 96.
const scaleTileRows, scaleTileColumns, scaleTileLines = 128, 4, 32

// ScaleTiles is a matrix of one-byte block scales in the layout that Blackwell's block-scaled GEMMs read: padded with zeros to
// whole 128×4 tiles, which are in row-major order. kernels/swizzle/tiles.cuh is its GPU version.
type ScaleTiles struct{ Rows, Columns int64 }

// ScaleTilesOf takes row-major scales, with all axes but the last as rows.
func ScaleTilesOf(scales tensor.Spec) ScaleTiles {
	columns := scales.Shape[len(scales.Shape)-1]
	return ScaleTiles{Rows: scales.Elements() / columns, Columns: columns}
}

// Spec is the swizzled tensor. It has the padded matrix's shape, though not its order.
func (t ScaleTiles) Spec(name string) tensor.Spec {
	return tensor.New(name, tensor.U8, tensor.RoundUp(t.Rows, scaleTileRows), tensor.RoundUp(t.Columns, scaleTileColumns))
}

// Padding counts the bytes that hold no scale.
func (t ScaleTiles) Padding() int64 { return t.Spec("").Bytes() - t.Rows*t.Columns }

// Index is the offset of a scale in the swizzled tensor.
func (t ScaleTiles) Index(row, column int64) int64 {
	tile := row/scaleTileRows*tensor.CeilDiv(t.Columns, scaleTileColumns) + column/scaleTileColumns
	word := row%scaleTileLines*(scaleTileRows/scaleTileLines) + row%scaleTileRows/scaleTileLines
	return (tile*scaleTileRows+word)*scaleTileColumns + column%scaleTileColumns
}

// Swizzle writes all of the swizzled tensor from row-major scales.
func (t ScaleTiles) Swizzle(swizzled, rowMajor []byte) {
	clear(swizzled[:t.Spec("").Bytes()])
	for row := range t.Rows {
		for column := int64(0); column < t.Columns; column += scaleTileColumns {
			copy(swizzled[t.Index(row, column):], rowMajor[row*t.Columns:][column:min(column+scaleTileColumns, t.Columns)])
		}
	}
}
