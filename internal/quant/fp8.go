package quant

import (
	"bytes"
	"errors"
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/kernels"
)

// fp8Codec is E4M3 codes with an F32 scale for each FP8Block by FP8Block, as DeepSeek V3 stores them.
type fp8Codec struct{}

func (fp8Codec) tensors(s Shape) []tensor.Spec {
	return []tensor.Spec{tensor.New("codes", tensor.E4M3, s.N, s.K), tensor.New("scales", tensor.F32, tensor.CeilDiv(s.N, FP8Block), s.Groups())}
}

func (fp8Codec) encoder(s Shape, host tensor.Host, _ float32) (func(int64, []float32), error) {
	return func(first int64, band []float32) {
		codes, scales := host["codes"], tensor.View[float32](host["scales"])[first/FP8Block*s.Groups():][:s.Groups()]
		FP8Scales(scales, band, s.K)
		s.eachGroup(first, band, func(n, g int64, values []float32, _ []uint8) {
			EncodeFP8(codes[n*s.K+g*s.Group:], values, scales[g])
		})
	}, nil
}

func (fp8Codec) decoder(s Shape, host tensor.Host) func(*Column) {
	codes, scales := host["codes"], tensor.View[float32](host["scales"])
	return func(c *Column) {
		copy(c.Scales, scales[c.Index/FP8Block*s.Groups():])
		for k, code := range codes[c.Index*s.K:][:s.K] {
			c.Levels[k] = minifloat.DecodeE4M3(code)
		}
	}
}

func (fp8Codec) referenceColumn(s Shape, host tensor.Host, n int64, column []float64) {
	codes := host["codes"]
	for g := range s.Groups() {
		scale := float64(tensor.F32.Value(host["scales"], n/FP8Block*s.Groups()+g))
		for k := g * s.Group; k < min((g+1)*s.Group, s.K); k++ {
			column[k] = scale * float64(minifloat.DecodeE4M3(codes[n*s.K+k]))
		}
	}
}

// fp8Deviation puts a block's largest value near E4M3's maximum.
const fp8Deviation = 128

// normalE4M3 maps a uniform byte to the code of a Gaussian value.
var normalE4M3 = sync.OnceValue(func() (codes [256]uint8) {
	for i := range codes {
		codes[i] = minifloat.EncodeE4M3(float32(fp8Deviation * math.Sqrt2 * math.Erfinv((float64(i)+0.5)/128-1)))
	}
	return codes
})

func (fp8Codec) synthesise(s Shape, host tensor.Host, streamOf func(string) Random) {
	codes, scales, random, gaussian := host["codes"], host["scales"], streamOf("scales"), normalE4M3()
	s.eachScale(func(i int64) { tensor.F32.SetValue(scales, i, SyntheticDeviation/fp8Deviation*(0.5+random.Uniform(i))) })
	parallel.For(int64(len(codes)), syntheticGrain, func(start, end int64) {
		part := codes[start:end]
		for i, bits := range part {
			part[i] = gaussian[bits]
		}
	})
}

func (fp8Codec) setOddScale(_ Shape, host tensor.Host, i int64, odd oddScale) {
	setOddFloat(tensor.F32, host["scales"], i, odd)
}

func (fp8Codec) makeScalesSubnormal(s Shape, host tensor.Host) {
	s.eachScale(func(i int64) { tensor.F32.SetValue(host["scales"], i, subnormalInF16(i)) })
}

// selectColumns fails if columns that come to share a block had different scales.
func (fp8Codec) selectColumns(s Shape, host tensor.Host, columns Columns) (tensor.Host, error) {
	var scales []byte
	rowBytes := s.Groups() * tensor.F32.Size()
	for i := range columns.Count {
		own := host["scales"][columns.At(i)/FP8Block*rowBytes:][:rowBytes]
		if i%FP8Block == 0 {
			scales = append(scales, own...)
		}
		if !bytes.HasSuffix(scales, own) {
			return nil, errors.New("its gate and up share blocks of 128 columns, and so cannot be taken apart")
		}
	}
	return tensor.Host{"codes": columns.ofEachRow(host["codes"], s.N, s.K), "scales": scales}, nil
}

func (fp8Codec) kernel(s Shape) Kernel {
	return Kernel{Source: kernels.FP8Source, Decoder: kernels.FP8(s.element()), ReferenceKind: kernels.FP8Weights, TileScalesBytes: kernels.FP8ScaleBytes}
}

// FP8Scales gives the scale of each block in a band: up to a block's height of rows, each of k values.
func FP8Scales(scales, band []float32, k int64) {
	clear(scales)
	for first := int64(0); first < int64(len(band)); first += k {
		row := band[first : first+k]
		for i := range scales {
			start := int64(i) * FP8Block
			scales[i] = max(scales[i], Largest(row[start:min(start+FP8Block, k)]))
		}
	}
	for i, largest := range scales {
		scales[i] = max(largest/minifloat.MaxE4M3, 1e-12)
	}
}

// EncodeFP8 writes the code of each of a block's values.
func EncodeFP8(codes []uint8, values []float32, scale float32) {
	table := e4m3Codes()
	codes = codes[:len(values)]
	for i, x := range values {
		codes[i] = table.encode(x / scale)
	}
}
