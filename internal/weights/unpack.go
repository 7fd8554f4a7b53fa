package weights

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// Column is one column of the weights, unpacked: weight k is Levels[k] * Scales[k / Group].
type Column struct {
	Index          int64
	Levels, Scales []float32
}

// EachColumn unpacks the weights a word at a time for the CPU variants, on all cores.
func (s Shape) EachColumn(host device.Host, use func(Column)) {
	if s.Format == FP8 {
		s.eachFP8Column(host, use)
		return
	}
	specs, bits := s.Tensors(), s.Format.Bits()
	words := tensor.View[uint32](host[specs[0].Name])
	wordsAlongK, mask := tensor.CeilDiv(s.K, s.PerWord()), uint32(1)<<bits-1
	levelOf := make([]float32, mask+1)
	for code := range levelOf {
		levelOf[code] = float32(code)
		if s.Format.IsFP4() {
			levelOf[code] = minifloat.DecodeE2M1(uint8(code))
		}
	}
	parallel.For(s.N, 1, func(start, end int64) {
		c := Column{Levels: make([]float32, wordsAlongK*s.PerWord()), Scales: make([]float32, s.Groups())}
		for c.Index = start; c.Index < end; c.Index++ {
			at, stride := c.Index, s.N
			if s.Format.IsFP4() {
				at, stride = c.Index*wordsAlongK, 1
			}
			perWord, zero, nextGroup := s.PerWord(), float32(0), int64(0)
			for k := int64(0); k < s.K; k, at = k+perWord, at+stride {
				if k == nextGroup {
					c.Scales[k/s.Group], zero = s.groupOf(host, k/s.Group, c.Index)
					nextGroup += s.Group
				}
				for i, word := k, words[at]; i < k+perWord; i, word = i+1, word>>bits {
					c.Levels[i] = levelOf[word&mask] - zero
				}
			}
			use(c)
		}
	})
}

// eachFP8Column goes a byte at a time, as a column need not start on a word.
func (s Shape) eachFP8Column(host device.Host, use func(Column)) {
	codes, scales := host["codes"], tensor.View[float32](host["scales"])
	parallel.For(s.N, 1, func(start, end int64) {
		levels := make([]float32, s.K)
		for n := start; n < end; n++ {
			for k, code := range codes[n*s.K:][:s.K] {
				levels[k] = minifloat.DecodeE4M3(code)
			}
			use(Column{Index: n, Levels: levels, Scales: scales[n/FP8Block*s.Groups():]})
		}
	})
}

// Dot is the product of a row with weights first up to end, with the scale applied once a group.
func (s Shape) Dot(row []float32, c Column, first, end int64) (total float32) {
	for first < end {
		g := first / s.Group
		stop := min((g+1)*s.Group, end)
		var sum float32
		for i, level := range c.Levels[first:stop] {
			sum += level * row[first+int64(i)]
		}
		total, first = total+sum*c.Scales[g], stop
	}
	return total
}

func (s Shape) groupOf(host device.Host, g, n int64) (scale, zero float32) {
	switch s.Format {
	case NVFP4:
		return minifloat.DecodeE4M3(host["scales"][n*s.Groups()+g]) * tensor.F32.Value(host["global_scale"], 0), 0
	case MXFP4:
		return minifloat.DecodeE8M0(host["scales"][n*s.Groups()+g]), 0
	}
	word := tensor.View[uint32](host["qzeros"])[g/s.PerWord()*s.N+n]
	return s.DType.Value(host["scales"], g*s.N+n), float32(word >> (g % s.PerWord() * s.Format.Bits()) & (1<<s.Format.Bits() - 1))
}
