package quant

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// fp8Codec is E4M3 codes as [N, K], with a matrix of scales.
type fp8Codec struct{ fp8Scales }

func (f fp8Codec) tensors(s Shape) []tensor.Spec {
	return []tensor.Spec{tensor.New("codes", tensor.E4M3, s.N, s.K), tensor.New("scales", f.dtype(), tensor.CeilDiv(s.N, f.height()), s.Groups())}
}

// firstScale is the index of column n's first scale.
func (f fp8Codec) firstScale(s Shape, n int64) int64 { return n / f.height() * s.Groups() }

func (f fp8Codec) encoder(s Shape, host tensor.Host, _ float32) (func(int64, []float32), error) {
	return func(first int64, band []float32) {
		codes, scales := host["codes"], host["scales"]
		for block := range slices.Chunk(band, int(f.height()*s.K)) {
			for g, largest := range largestOfGroups(block, s.K, s.Group) {
				f.fit(scales, f.firstScale(s, first)+int64(g), largest)
			}
			s.eachGroup(first, block, func(n, g int64, values []float32, _ []uint8) {
				EncodeFP8(codes[n*s.K+g*s.Group:], values, f.value(scales, f.firstScale(s, n)+g))
			})
			first += f.height()
		}
	}, nil
}

func (f fp8Codec) decoder(s Shape, host tensor.Host) func(*Column) {
	codes, scales := host["codes"], host["scales"]
	return func(c *Column) {
		for g := range c.Scales {
			c.Scales[g] = f.value(scales, f.firstScale(s, c.Index)+int64(g))
		}
		for k, code := range codes[c.Index*s.K:][:s.K] {
			c.Levels[k] = minifloat.DecodeE4M3(code)
		}
	}
}

func (f fp8Codec) referenceColumn(s Shape, host tensor.Host, n int64, column []float64) {
	codes := host["codes"]
	for g := range s.Groups() {
		scale := float64(f.value(host["scales"], n/f.height()*s.Groups()+g))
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

func (f fp8Codec) synthesise(s Shape, host tensor.Host, streamOf func(string) Random) {
	codes, scales, random, gaussian := host["codes"], host["scales"], streamOf("scales"), normalE4M3()
	s.eachScale(func(i int64) { f.draw(scales, i, random) })
	parallel.For(int64(len(codes)), syntheticGrain, func(start, end int64) {
		part := codes[start:end]
		for i, bits := range part {
			part[i] = gaussian[bits]
		}
	})
}

// selectColumns fails if columns that come to share a block had different scales.
func (f fp8Codec) selectColumns(s Shape, host tensor.Host, columns Columns) (tensor.Host, error) {
	var scales []byte
	rowBytes := s.Groups() * f.dtype().Size()
	for i := range columns.Count {
		own := host["scales"][columns.At(i)/f.height()*rowBytes:][:rowBytes]
		if i%f.height() == 0 {
			scales = append(scales, own...)
		}
		if !bytes.HasSuffix(scales, own) {
			return nil, errors.New("its gate and up share blocks of 128 columns, and so cannot be taken apart")
		}
	}
	return tensor.Host{"codes": columns.ofEachRow(host["codes"], s.N, s.K), "scales": scales}, nil
}

// largestOfGroups gives the largest magnitude of each group along K, over all the rows of k values.
func largestOfGroups(rows []float32, k, group int64) []float32 {
	largest := make([]float32, tensor.CeilDiv(k, group))
	for row := range slices.Chunk(rows, int(k)) {
		for i := range largest {
			start := int64(i) * group
			largest[i] = max(largest[i], Largest(row[start:min(start+group, k)]))
		}
	}
	return largest
}

// FP8Scales gives the scale of each block in a band: up to a block's height of rows, each of k values.
func FP8Scales(scales, band []float32, k int64) {
	for i, largest := range largestOfGroups(band, k, FP8Block) {
		scales[i] = FP8Scale(largest)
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
