package gemv

import (
	"github.com/fp4bench/fp4bench/internal/minifloat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// column is one column of the weights, unpacked: weight k is levels[k] * scales[k / group].
type column struct {
	index          int64
	levels, scales []float32
}

// eachColumn unpacks the weights a word at a time for the Go twins, on all cores.
func (s shape) eachColumn(host variants.Host, use func(column)) {
	specs := s.weightTensors()
	words := tensor.View[uint32](host[specs[0].Name])
	wordsAlongK, mask := tensor.CeilDiv(s.k, s.perWord()), uint32(1)<<s.bits-1
	levelOf := make([]float32, mask+1)
	for code := range levelOf {
		if levelOf[code] = float32(code); s.isFP4() {
			levelOf[code] = minifloat.DecodeE2M1(uint8(code))
		}
	}
	parallel.For(s.n, 1, func(start, end int64) {
		c := column{levels: make([]float32, wordsAlongK*s.perWord()), scales: make([]float32, s.groups())}
		for c.index = start; c.index < end; c.index++ {
			at, stride := c.index, s.n
			if s.isFP4() {
				at, stride = c.index*wordsAlongK, 1
			}
			perWord, zero, nextGroup := s.perWord(), float32(0), int64(0)
			for k := int64(0); k < s.k; k, at = k+perWord, at+stride {
				if k == nextGroup {
					c.scales[k/s.group], zero = s.groupOf(host, k/s.group, c.index)
					nextGroup += s.group
				}
				for i, word := k, words[at]; i < k+perWord; i, word = i+1, word>>s.bits {
					c.levels[i] = levelOf[word&mask] - zero
				}
			}
			use(c)
		}
	})
}

func (s shape) groupOf(host variants.Host, g, n int64) (scale, zero float32) {
	switch s.weights {
	case "nvfp4":
		return minifloat.DecodeE4M3(host["scales"][n*s.groups()+g]) * tensor.F32.Value(host["global_scale"], 0), 0
	case "mxfp4":
		return minifloat.DecodeE8M0(host["scales"][n*s.groups()+g]), 0
	}
	word := tensor.View[uint32](host["qzeros"])[g/s.perWord()*s.n+n]
	return s.dtype.Value(host["scales"], g*s.n+n), float32(word >> (g % s.perWord() * s.bits) & (1<<s.bits - 1))
}

func (s shape) decodeActivations(host variants.Host) []float32 {
	a := make([]float32, s.batch*s.k)
	for i := range a {
		a[i] = s.dtype.Value(host["a"], int64(i))
	}
	return a
}

// dot is the product of a row with weights first up to end, with the scale applied once a group.
func (s shape) dot(row []float32, c column, first, end int64) (total float32) {
	for first < end {
		g := first / s.group
		stop := min((g+1)*s.group, end)
		var sum float32
		for i, level := range c.levels[first:stop] {
			sum += level * row[first+int64(i)]
		}
		total, first = total+sum*c.scales[g], stop
	}
	return total
}

// sumTilesOnCPU adds each tile of K into the 16-bit output. With one tile that is the tuned method.
func (s shape) sumTilesOnCPU(tileK int64) func(variants.Buffers) error {
	return variants.OnCPU(func(host variants.Host) {
		a, output := s.decodeActivations(host), host["output"]
		s.eachColumn(host, func(c column) {
			for row := range s.batch {
				var total float32
				for first := int64(0); first < s.k; first += tileK {
					total = s.dtype.Round(total + s.dtype.Round(s.dot(a[row*s.k:], c, first, min(first+tileK, s.k))))
				}
				s.dtype.SetValue(output, row*s.n+c.index, total)
			}
		})
	})
}

func (s shape) dequantiseOnCPU(dense []byte, host variants.Host) {
	s.eachColumn(host, func(c column) {
		for k := range s.k {
			s.dtype.SetValue(dense, c.index*s.k+k, c.levels[k]*c.scales[k/s.group])
		}
	})
}

func (s shape) denseOnCPU(host variants.Host) {
	a, dense, output := s.decodeActivations(host), host["dense"], host["output"]
	parallel.For(s.n, 1, func(start, end int64) {
		weights := make([]float32, s.k)
		for n := start; n < end; n++ {
			for k := range s.k {
				weights[k] = s.dtype.Value(dense, n*s.k+k)
			}
			for row := range s.batch {
				var sum float32
				for k, x := range a[row*s.k:][:s.k] {
					sum += x * weights[k]
				}
				s.dtype.SetValue(output, row*s.n+n, sum)
			}
		}
	})
}
