package quant

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Columns selects every Stride-th column from First on, such as the gate of a fused gate and up.
type Columns struct {
	First, Stride, Count int64
}

// At is the matrix's index of the i-th of them.
func (c Columns) At(i int64) int64 { return c.First + i*c.Stride }

// Select gives the Tensors of a matrix that has only those columns.
func (s Shape) Select(host tensor.Host, columns Columns) (tensor.Host, error) {
	return s.codec().selectColumns(s, host, columns)
}

// ofEachRow selects from rows of n columns, each of pieceBytes.
func (c Columns) ofEachRow(data []byte, n, pieceBytes int64) []byte {
	selected := make([]byte, 0, int64(len(data))/n*c.Count)
	for row := range slices.Chunk(data, int(n*pieceBytes)) {
		for i := range c.Count {
			selected = append(selected, row[c.At(i)*pieceBytes:][:pieceBytes]...)
		}
	}
	return selected
}
