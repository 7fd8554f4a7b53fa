package checkpoint

import (
	"fmt"
	"io"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// stored is a tensor in a file, or one expert's part of it.
type stored struct {
	tensor.Spec
	data *io.SectionReader
	// transposed says that the file has the two axes in the opposite order to Shape. read transposes the data, and
	// readAt does not.
	transposed bool
}

// swapAxes returns a transposed view of a matrix, and any other tensor unchanged.
func (s stored) swapAxes() stored {
	if len(s.Shape) == 2 {
		s.Shape, s.transposed = []int64{s.Shape[1], s.Shape[0]}, true
	}
	return s
}

func (s stored) exists() bool { return s.data != nil }

// extent is the length of an axis, or 0 if the tensor has no such axis.
func (s stored) extent(axis int) int64 {
	if axis >= len(s.Shape) {
		return 0
	}
	return s.Shape[axis]
}

func (s stored) read() ([]byte, error) {
	data := make([]byte, s.data.Size())
	if err := s.readAt(data, 0); err != nil || !s.transposed {
		return data, err
	}
	switch rows, columns := s.extent(1), s.extent(0); s.DType.Size() {
	case 4:
		return tensor.View[byte](transposed(tensor.View[uint32](data), rows, columns)), nil
	case 2:
		return tensor.View[byte](transposed(tensor.View[uint16](data), rows, columns)), nil
	default:
		return transposed(data, rows, columns), nil
	}
}

func (s stored) readAt(data []byte, offset int64) error {
	if _, err := io.ReadFull(io.NewSectionReader(s.data, offset, int64(len(data))), data); err != nil {
		return fmt.Errorf("cannot read the tensor %q: %w", s.Name, err)
	}
	return nil
}

// readFloats converts the tensor to f32. A dtype that is not BF16, F16 or F32 is decoded as E8M0.
func (s stored) readFloats() ([]float32, error) {
	data, err := s.read()
	values := make([]float32, s.Elements())
	if s.DType.IsFloat() {
		s.DType.Widen(values, data)
		return values, err
	}
	for i, code := range data {
		values[i] = minifloat.DecodeE8M0(code)
	}
	return values, err
}

// transposed turns [rows, columns] into [columns, rows], in strips of rows for cache locality.
func transposed[T any](from []T, rows, columns int64) []T {
	const strip = 32
	to := make([]T, len(from))
	parallel.For(rows, strip, func(start, end int64) {
		for first := start; first < end; first += strip {
			for column := range columns {
				for row := first; row < min(first+strip, end); row++ {
					to[column*rows+row] = from[row*columns+column]
				}
			}
		}
	})
	return to
}
