package quant

import (
	"fmt"
	"math"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// unquantisedCodec is an [N, K] matrix in the activations' dtype. With no scales, the weights themselves take the odd values.
type unquantisedCodec struct{}

const matrix = "w"

func (unquantisedCodec) tensors(s Shape) []tensor.Spec {
	return []tensor.Spec{tensor.New(matrix, s.DType, s.N, s.K)}
}

func (unquantisedCodec) encoder(s Shape, host tensor.Host, amax float32) (func(int64, []float32), error) {
	weights := host[matrix]
	return func(first int64, band []float32) {
		for i, x := range band {
			s.DType.SetValue(weights, first*s.K+int64(i), x)
		}
	}, s.checkRange(amax)
}

func (s Shape) checkRange(amax float32) error {
	if s.DType.Round(amax) > math.MaxFloat32 {
		return fmt.Errorf("its largest magnitude, %g, is past the range of %s", amax, s.DType.Flag())
	}
	return nil
}

func (unquantisedCodec) decoder(s Shape, host tensor.Host) func(*Column) {
	weights, rowBytes := host[matrix], s.K*s.DType.Size()
	return func(c *Column) {
		s.DType.Widen(c.Levels[:s.K], weights[c.Index*rowBytes:][:rowBytes])
		c.Scales[0] = 1
	}
}

func (unquantisedCodec) referenceColumn(s Shape, host tensor.Host, n int64, column []float64) {
	weights := host[matrix]
	for k := range s.K {
		column[k] = float64(s.DType.Value(weights, n*s.K+k))
	}
}

// synthesise keeps each sign and mantissa, and two bits of an exponent from -7 to -4.
func (unquantisedCodec) synthesise(s Shape, host tensor.Host, _ func(string) Random) {
	kept, exponent := uint16(0x8fff), uint16(15-7)<<10
	if s.DType == tensor.BF16 {
		kept, exponent = 0x81ff, (127-7)<<7
	}
	weights := tensor.View[uint16](host[matrix])
	parallel.For(s.N*s.K, syntheticGrain, func(start, end int64) {
		own := weights[start:end]
		for i, bits := range own {
			own[i] = bits&kept | exponent
		}
	})
}

func (unquantisedCodec) setOddScale(s Shape, host tensor.Host, i int64, odd oddScale) {
	setOddFloat(s.DType, host[matrix], i, odd)
}

func (unquantisedCodec) makeScalesSubnormal(s Shape, host tensor.Host) {
	weights := host[matrix]
	s.eachScale(func(i int64) { s.DType.SetValue(weights, i, s.DType.Value(weights, i)*0x1p-11) })
}

func (unquantisedCodec) selectColumns(s Shape, host tensor.Host, columns Columns) (tensor.Host, error) {
	return tensor.Host{matrix: columns.ofEachRow(host[matrix], s.N, s.K*s.DType.Size())}, nil
}

func (unquantisedCodec) kernel(s Shape) Kernel {
	const paddingBytes = 8
	return Kernel{
		Decoder: kernels.Unquantised(s.element()), TileScalesBytes: paddingBytes, ScaleShift: tensor.CeilLog2(tensor.CeilDiv(s.K, kernels.TileK)),
		CodesFollowDType: true,
	}
}
