package quantizer

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
)

// BandRows is how many rows of a matrix are in memory at a time. No block of any format spans two bands.
const BandRows = weights.FP8Block

// Rows reads whole rows of an [N, K] matrix into values, from a first row on. Several goroutines may call it.
type Rows func(values []float32, first int64) error

// ErrNotFinite is a matrix that no scale can hold.
var ErrNotFinite = errors.New("it holds NaN or infinity")

// Matrix quantises to the tensors of a shape, by the default recipe.
func Matrix(s weights.Shape, read Rows) (device.Host, error) {
	largest := make([]float32, tensor.CeilDiv(s.N, BandRows))
	if err := eachBand(s, read, func(first int64, band []float32) { largest[first/BandRows] = Largest(band) }); err != nil {
		return nil, err
	}
	amax := Largest(largest)
	if !(amax <= math.MaxFloat32) {
		return nil, ErrNotFinite
	}
	p := packer{Shape: s, host: device.NewHost(s.Tensors()...), fp4: NewFP4(s.Format, Torchao, tensor.F32, amax)}
	pack := p.packFP4
	switch {
	case s.Format == weights.FP8:
		pack = p.packFP8
	case s.Format.IsInteger() && s.DType.Round(amax) > math.MaxFloat32:
		return nil, fmt.Errorf("its largest magnitude, %g, is past the range of %s", amax, s.DType.Flag())
	case s.Format.IsInteger():
		pack = p.packIntegers
	case s.Format == weights.NVFP4:
		tensor.F32.SetValue(p.host[weights.GlobalScale.Name], 0, p.fp4.Global)
	}
	return p.host, eachBand(s, read, pack)
}

func eachBand(s weights.Shape, read Rows, visit func(first int64, band []float32)) (firstErr error) {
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

// packer writes bands into the tensors that docs/gemv.md lays out.
type packer struct {
	weights.Shape
	host device.Host
	fp4  FP4
}

// eachGroup visits group g of each column n in a band, with room for its codes.
func (p packer) eachGroup(first int64, band []float32, visit func(n, g int64, values []float32, codes []uint8)) {
	codes := make([]uint8, min(p.Group, p.K))
	for g := range p.Groups() {
		start, end := g*p.Group, min((g+1)*p.Group, p.K)
		for row := range int64(len(band)) / p.K {
			visit(first+row, g, band[row*p.K:][start:end], codes[:end-start])
		}
	}
}

func (p packer) packFP4(first int64, band []float32) {
	packed, scales, groups := p.host["codes"], p.host["scales"], p.Groups()
	p.eachGroup(first, band, func(n, g int64, values []float32, codes []uint8) {
		scale := p.fp4.Scale(Largest(values))
		p.fp4.Encode(codes, values, scale)
		scales[n*groups+g] = scale.Code
		pairs := packed[(n*p.K+g*p.Group)/2:]
		for i := range len(codes) / 2 {
			pairs[i] = codes[2*i] | codes[2*i+1]<<4
		}
	})
}

func (p packer) packIntegers(first int64, band []float32) {
	words, zeros, scales := tensor.View[uint32](p.host["qweight"]), tensor.View[uint32](p.host["qzeros"]), p.host["scales"]
	bits := p.Format.Bits()
	p.eachGroup(first, band, func(n, g int64, values []float32, codes []uint8) {
		grid := NewGrid(values, bits, p.DType)
		grid.Encode(codes, values)
		p.DType.SetValue(scales, g*p.N+n, grid.Scale)
		zeros[g*bits/32*p.N+n] |= uint32(grid.Zero) << (g * bits % 32)
		for i, code := range codes {
			bit := uint64((g*p.Group + int64(i)) * bits)
			words[int64(bit/32)*p.N+n] |= uint32(code) << (bit % 32)
		}
	})
}

func (p packer) packFP8(first int64, band []float32) {
	packed, scales := p.host["codes"], tensor.View[float32](p.host["scales"])[first/BandRows*p.Groups():][:p.Groups()]
	FP8Scales(scales, band, p.K)
	p.eachGroup(first, band, func(n, g int64, values []float32, _ []uint8) {
		EncodeFP8(packed[n*p.K+g*p.Group:], values, scales[g])
	})
}
