package quant

import (
	"errors"
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// BandRows is how many rows of a matrix are in memory at a time. No block of any format spans two bands.
const BandRows = FP8Block

// Rows reads whole rows of an [N, K] matrix into values, from a first row on. Several goroutines may call it.
type Rows func(values []float32, first int64) error

// ErrNotFinite is a matrix that no scale can hold.
var ErrNotFinite = errors.New("it holds NaN or infinity")

// Quantize rounds a matrix to nearest, into the Tensors.
func (s Shape) Quantize(read Rows) (tensor.Host, error) {
	largest := make([]float32, tensor.CeilDiv(s.N, BandRows))
	if err := eachBand(s, read, func(first int64, band []float32) { largest[first/BandRows] = Largest(band) }); err != nil {
		return nil, err
	}
	amax := Largest(largest)
	if !(amax <= math.MaxFloat32) {
		return nil, ErrNotFinite
	}
	host := tensor.NewHost(s.Tensors()...)
	encode, err := s.codec().encoder(s, host, amax)
	if err != nil {
		return nil, err
	}
	return host, eachBand(s, read, encode)
}

func eachBand(s Shape, read Rows, visit func(first int64, band []float32)) (firstErr error) {
	var failed sync.Once
	parallel.For(s.N, BandRows, func(start, end int64) {
		values := make([]float32, min(BandRows, s.N)*s.K)
		for first := start; first < end; first += BandRows {
			band := values[:min(BandRows, end-first)*s.K]
			if err := read(band, first); err != nil {
				failed.Do(func() { firstErr = err })
				return
			}
			visit(first, band)
		}
	})
	return firstErr
}

// eachGroup visits group g of each column n in a band, with scratch space for its codes.
func (s Shape) eachGroup(first int64, band []float32, visit func(n, g int64, values []float32, codes []uint8)) {
	codes := make([]uint8, min(s.Group, s.K))
	for g := range s.Groups() {
		start, end := g*s.Group, min((g+1)*s.Group, s.K)
		for row := range int64(len(band)) / s.K {
			visit(first+row, g, band[row*s.K:][start:end], codes[:end-start])
		}
	}
}

// Largest is the largest magnitude, and is not finite if any value is not.
// Floats without a sign are ordered as their bits are.
func Largest(values []float32) float32 {
	const signBit = 1 << 31
	var most uint32
	for _, bits := range tensor.View[uint32](values) {
		most = max(most, bits&^signBit)
	}
	return math.Float32frombits(most)
}
