package weights

import (
	"bytes"
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

// Columns is some of a layer's: every Stride-th from the First, such as the gate's of a fused gate and up.
type Columns struct {
	First, Stride, Count int64
}

// At is the layer's number for the i-th of them.
func (c Columns) At(i int64) int64 { return c.First + i*c.Stride }

// Select gives the Tensors of a layer that has only those columns.
func (s Shape) Select(host device.Host, columns Columns) (device.Host, error) {
	selected := device.Host{}
	for _, spec := range s.Tensors() {
		data := host[spec.Name]
		switch {
		case spec.Name == GlobalScale.Name:
			selected[spec.Name] = data
		case s.Format.IsInteger():
			selected[spec.Name] = columns.ofEachRow(data, s.N, spec.DType.Size())
		case s.Format == FP8 && spec.Name == "scales":
			scales, err := columns.blockScales(data, s.Groups()*spec.DType.Size())
			if err != nil {
				return nil, err
			}
			selected[spec.Name] = scales
		default: // a column lies in one piece
			selected[spec.Name] = columns.ofEachRow(data, s.N, spec.Bytes()/s.N)
		}
	}
	return selected, nil
}

// ofEachRow takes rows of n pieces, each of so many bytes.
func (c Columns) ofEachRow(data []byte, n, pieceBytes int64) []byte {
	selected := make([]byte, 0, int64(len(data))/n*c.Count)
	for row := range slices.Chunk(data, int(n*pieceBytes)) {
		for i := range c.Count {
			selected = append(selected, row[c.At(i)*pieceBytes:][:pieceBytes]...)
		}
	}
	return selected
}

// blockScales fails if columns that come to share a block did not share their scales.
func (c Columns) blockScales(scales []byte, rowBytes int64) (selected []byte, _ error) {
	for i := range c.Count {
		own := scales[c.At(i)/FP8Block*rowBytes:][:rowBytes]
		if i%FP8Block == 0 {
			selected = append(selected, own...)
		}
		if !bytes.HasSuffix(selected, own) {
			return nil, errors.New("its gate and up share blocks of 128 columns, and so cannot be taken apart")
		}
	}
	return selected, nil
}
