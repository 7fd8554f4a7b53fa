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
	// transposed says that the file has its two axes the other way round. read undoes that, and readAt does not.
	transposed bool
}

// turned swaps a matrix's axes, and leaves any other tensor as it is.
func (s stored) turned() stored {
	if len(s.Shape) == 2 {
		s.Shape, s.transposed = []int64{s.Shape[1], s.Shape[0]}, true
	}
	return s
}

func (s stored) exists() bool { return s.data != nil }

// extent is 0 for an axis that it lacks.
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

// readFloats also takes the bytes of E8M0 scales.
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

// transposed turns [rows, columns] into [columns, rows], a strip at a time for the cache's sake.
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
