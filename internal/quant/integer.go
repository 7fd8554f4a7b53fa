package quant

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// integerCodec is asymmetric integers, with codes and zero points packed along K into words, as GPTQ packs its codes.
type integerCodec struct{}

func (integerCodec) tensors(s Shape) []tensor.Spec {
	return []tensor.Spec{
		tensor.New("qweight", tensor.I32, tensor.CeilDiv(s.K, s.PerWord()), s.N),
		tensor.New("scales", s.DType, s.Groups(), s.N),
		tensor.New("qzeros", tensor.I32, tensor.CeilDiv(s.Groups(), s.PerWord()), s.N),
	}
}

func (integerCodec) encoder(s Shape, host tensor.Host, amax float32) (func(int64, []float32), error) {
	if err := s.checkRange(amax); err != nil {
		return nil, err
	}
	words, zeros, scales, bits := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"]), host["scales"], s.Format.Bits()
	gridOf := NewGrid
	if s.Symmetric {
		gridOf = newSymmetricGrid
	}
	return func(first int64, band []float32) {
		s.eachGroup(first, band, func(n, g int64, values []float32, codes []uint8) {
			grid := gridOf(values, bits, s.DType)
			grid.Encode(codes, values)
			s.DType.SetValue(scales, g*s.N+n, grid.Scale)
			zeros[g*bits/32*s.N+n] |= uint32(grid.Zero) << (g * bits % 32)
			for i, code := range codes {
				bit := uint64((g*s.Group + int64(i)) * bits)
				words[int64(bit/32)*s.N+n] |= uint32(code) << (bit % 32)
			}
		})
	}, nil
}

func (integerCodec) decoder(s Shape, host tensor.Host) func(*Column) {
	words, zeros, scales := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"]), host["scales"]
	bits, perWord := s.Format.Bits(), s.PerWord()
	mask := uint32(1)<<bits - 1
	return func(c *Column) {
		zero, nextGroup := float32(0), int64(0)
		for k, at := int64(0), c.Index; k < s.K; k, at = k+perWord, at+s.N {
			if k == nextGroup {
				g := k / s.Group
				c.Scales[g], zero = s.DType.Value(scales, g*s.N+c.Index), float32(zeros[g/perWord*s.N+c.Index]>>(g%perWord*bits)&mask)
				nextGroup += s.Group
			}
			for i, word := k, words[at]; i < k+perWord; i, word = i+1, word>>bits {
				c.Levels[i] = float32(word&mask) - zero
			}
		}
	}
}

func (integerCodec) referenceColumn(s Shape, host tensor.Host, n int64, column []float64) {
	qweight, qzeros, bits := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"]), s.Format.Bits()
	field := func(words []uint32, row int64) float64 {
		bit := row * bits
		return float64(words[bit/32*s.N+n] >> (bit % 32) & (1<<bits - 1))
	}
	for g := range s.Groups() {
		scale, zero := float64(s.DType.Value(host["scales"], g*s.N+n)), field(qzeros, g)
		for k := g * s.Group; k < min((g+1)*s.Group, s.K); k++ {
			column[k] = scale * (field(qweight, k) - zero)
		}
	}
}

func (integerCodec) synthesise(s Shape, host tensor.Host, streamOf func(string) Random) {
	scales, random, typical := host["scales"], streamOf("scales"), 0.16/float32(int(1)<<s.Format.Bits())
	s.eachScale(func(i int64) { s.DType.SetValue(scales, i, typical*(0.5+random.Uniform(i))) })
	streamOf("qzeros").FillBits(host["qzeros"])
}

// CentreZeroPoints sets every zero point of integer weights to half the range, as in symmetric quantisation.
func (s Shape) CentreZeroPoints(host tensor.Host) {
	bits := s.Format.Bits()
	word := math.MaxUint32 / (uint32(1)<<bits - 1) << (bits - 1)
	zeros := tensor.View[uint32](host["qzeros"])
	for i := range zeros {
		zeros[i] = word
	}
}

func (integerCodec) setOddScale(s Shape, host tensor.Host, i int64, odd oddScale) {
	setOddFloat(s.DType, host["scales"], i, odd)
}

func (integerCodec) makeScalesSubnormal(s Shape, host tensor.Host) {
	s.eachScale(func(i int64) { s.DType.SetValue(host["scales"], i, subnormalInF16(i)) })
}

func (integerCodec) selectColumns(s Shape, host tensor.Host, columns Columns) (tensor.Host, error) {
	selected := tensor.Host{}
	for _, spec := range s.Tensors() {
		selected[spec.Name] = columns.ofEachRow(host[spec.Name], s.N, spec.DType.Size())
	}
	return selected, nil
}

func (integerCodec) kernel(s Shape) Kernel {
	k := Kernel{Source: kernels.IntegerSource(s.element(), s.Format.Bits()), ReferenceKind: kernels.F16Integers}
	if s.DType == tensor.BF16 {
		k.ReferenceKind = kernels.BF16Integers
	}
	groupsPerKTile, groupBytes := kernels.TileK/s.Group, int64(kernels.SubByteGroupBytes)
	if s.OneScaleSpans(kernels.TileK) {
		groupsPerKTile, k.ScaleShift = 1, tensor.CeilLog2(tensor.CeilDiv(s.Group, kernels.TileK))
	}
	if s.Format.Bits() == 8 {
		groupBytes = kernels.Int8GroupBytes
	}
	k.ScalesPerKTile = groupsPerKTile
	k.Decoder, k.TileScalesBytes = kernels.Integer(s.element(), s.Format.Bits(), groupsPerKTile), groupsPerKTile*groupBytes
	k.ScaleBytes = groupsPerKTile * kernels.TileColumns * s.DType.Size()
	return k
}

// Grid is a group's quantisation grid: code q in [0, Top] stands for (q - Zero) * Scale.
type Grid struct{ Scale, Zero, Top float32 }

// NewGrid is min-max quantisation over the values and zero, with a scale that the 16-bit dtype holds.
func NewGrid(values []float32, bits int64, dtype tensor.DType) Grid {
	// As signed integers, positive floats keep their order. As unsigned ones, negative floats come last, by magnitude.
	var highest int32
	lowest := uint32(1 << 31)
	for _, word := range tensor.View[uint32](values) {
		highest, lowest = max(highest, int32(word)), max(lowest, word)
	}
	high, low, top := math.Float32frombits(uint32(highest)), math.Float32frombits(lowest), float32(int(1)<<bits-1)
	scale := max(dtype.Round(float32((float64(high)-float64(low))/float64(top))), float32(dtype.Smallest()))
	return Grid{Scale: scale, Zero: min(roundToEven(-low/scale), top), Top: top}
}

// newSymmetricGrid spans the largest magnitude on both sides of zero, as GPTQ and compressed-tensors do.
func newSymmetricGrid(values []float32, bits int64, dtype tensor.DType) Grid {
	top := float32(int(1)<<bits - 1)
	return Grid{Scale: max(dtype.Round(Largest(values)/(top/2)), float32(dtype.Smallest())), Zero: (top + 1) / 2, Top: top}
}

// roundToEven holds for magnitudes under 2^22.
func roundToEven(x float32) float32 {
	const lift = 3 << 22
	return float32(x+lift) - lift
}

// Encode writes the nearest code of each value, ties to even.
func (g Grid) Encode(codes []uint8, values []float32) {
	zero, top := int32(g.Zero), int32(g.Top)
	codes = codes[:len(values)]
	for i, x := range values {
		codes[i] = uint8(min(max(int32(roundToEven(x/g.Scale))+zero, 0), top))
	}
}
