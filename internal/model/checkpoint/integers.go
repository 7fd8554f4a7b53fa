package checkpoint

import (
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// integers holds an integer layer's tensors as its library stores them.
type integers struct {
	*Weights
	codes, zeros, scales []byte
	symmetry             model.Symmetry
}

// int4ScaleLimit is where a code of 4 overflows bf16. kernels/weights/integer.cuh multiplies scales by that.
const int4ScaleLimit = 0x1p126

func (l *Layer) readIntegers(w *Weights) (s integers, err error) {
	s.Weights, s.symmetry = w, l.stated.Symmetry
	s.codes, err = l.codes.read()
	if err != nil {
		return s, err
	}
	s.scales, err = l.scales.read()
	if err != nil {
		return s, err
	}
	if l.zeros.exists() {
		s.zeros, err = l.zeros.read()
		if err != nil {
			return s, err
		}
	}
	scales := make([]float32, l.scales.Elements())
	l.DType.Widen(scales, s.scales)
	largest := quant.Largest(scales)
	if !isFinite(largest) {
		return s, errNotFinite
	}
	if w.Format == quant.Int4 && largest >= int4ScaleLimit {
		return s, fmt.Errorf("it has a scale of %g, and int4 scales must be below 2^126", largest)
	}
	return s, nil
}

func (s integers) mask() uint32 { return 1<<s.Format.Bits() - 1 }

// middle is the zero point of symmetric weights.
func (s integers) middle() uint32 { return s.mask()/2 + 1 }

// field unpacks code i from words that are stride apart. The first code of a word is in its lowest bits.
func (s integers) field(words []uint32, i, stride int64) uint32 {
	bit := i * s.Format.Bits()
	return words[bit/wordBits*stride] >> (bit % wordBits) & s.mask()
}

// packRows packs [rows, N] codes along the first axis, which is gemv's layout for codes and zero points. add must OR
// each code of a row, shifted, into its column's word.
func (s integers) packRows(rows int64, add func(words []uint32, row, shift int64)) []uint32 {
	perWord := s.PerWord()
	packed := make([]uint32, tensor.CeilDiv(rows, perWord)*s.N)
	parallel.For(rows, perWord, func(start, end int64) {
		for row := start; row < end; row++ {
			add(packed[row/perWord*s.N:][:s.N], row, row%perWord*s.Format.Bits())
		}
	})
	return packed
}

// finish fills in the output tensors, and applies any act-order permutation. codes is in gemv's layout, with K still in
// the checkpoint's order. zero gives the zero point of group g and column n.
func (s integers) finish(codes []uint32, scales []byte, zero func(g, n int64) uint32) error {
	for i := int64(0); s.symmetry == model.Symmetric && i < s.Groups()*s.N; i++ {
		if z := zero(i/s.N, i%s.N) & s.mask(); z != s.middle() {
			return contradiction(fmt.Sprintf("symmetric (sym), whose zero points are %d", s.middle()), fmt.Sprint("a zero point of ", z))
		}
	}
	if s.Order != nil {
		unsorted, mask := codes, s.mask()
		codes = s.packRows(s.K, func(words []uint32, row, shift int64) {
			bit := int64(s.Order[row]) * s.Format.Bits()
			for n, word := range unsorted[bit/wordBits*s.N:][:s.N] {
				words[n] |= word >> (bit % wordBits) & mask << shift
			}
		})
	}
	zeros := s.packRows(s.Groups(), func(words []uint32, g, shift int64) {
		for n := range words {
			words[n] |= zero(g, int64(n)) & s.mask() << shift
		}
	})
	s.Tensors["qweight"], s.Tensors["scales"], s.Tensors["qzeros"] = tensor.View[byte](codes), scales, tensor.View[byte](zeros)
	return nil
}

// gptqZeros is how a GPTQ checkpoint stores its zero points. v1 stores each minus 1, in two forms that differ only
// where a zero point is 0.
type gptqZeros int

const (
	zerosAsStored gptqZeros = iota
	// With zerosLessOne, 0 wraps round to the highest code.
	zerosLessOne
	// GPTQModel subtracts from the packed word, so a 0 also borrows from the next zero point.
	zerosLessOneByWord
)

func (l *Layer) gptqDecoder(form gptqZeros) func(*Weights) error {
	return func(w *Weights) error {
		s, err := l.readIntegers(w)
		if err != nil {
			return err
		}
		zeros, rowWords, offset := tensor.View[uint32](s.zeros), l.zeros.extent(1), uint32(0)
		switch form {
		case zerosLessOne:
			offset = 1
		case zerosLessOneByWord:
			for i := range zeros {
				zeros[i] += math.MaxUint32 / s.mask() // 1 in every field
			}
		}
		return s.finish(tensor.View[uint32](s.codes), s.scales, func(g, n int64) uint32 { return s.field(zeros[g*rowWords:], n, 1) + offset })
	}
}

// awqPlaces is the bit offset of each of the eight columns that AWQ interleaves in a word.
var awqPlaces = [8]uint8{0, 16, 4, 20, 8, 24, 12, 28}

func (l *Layer) decodeAWQ(w *Weights) error {
	s, err := l.readIntegers(w)
	if err != nil {
		return err
	}
	stored, zeros, rowWords := tensor.View[uint32](s.codes), tensor.View[uint32](s.zeros), l.codes.extent(1)
	codes := s.packRows(s.K, func(words []uint32, k, shift int64) {
		row := stored[k*rowWords:]
		for n := range words {
			words[n] |= row[n/8] >> awqPlaces[n%8] & 15 << shift
		}
	})
	return s.finish(codes, s.scales, func(g, n int64) uint32 { return zeros[g*rowWords+n/8] >> awqPlaces[n%8] })
}

func (l *Layer) decodePackedRows(w *Weights) error {
	s, err := l.readIntegers(w)
	if err != nil {
		return err
	}
	return l.finishRows(s, tensor.View[uint32](s.codes))
}

// decodeSignedBytes packs I8 codes into words, adding half the range as compressed-tensors' packed layout does.
func (l *Layer) decodeSignedBytes(w *Weights) error {
	s, err := l.readIntegers(w)
	if err != nil {
		return err
	}
	if err := s.checkRange("code", s.codes); err != nil {
		return err
	}
	rowWords, bits, middle := tensor.CeilDiv(s.K, s.PerWord()), s.Format.Bits(), byte(s.middle())
	rows := make([]uint32, s.N*rowWords)
	for n := range s.N {
		for k, code := range s.codes[n*s.K:][:s.K] {
			bit := int64(k) * bits
			rows[n*rowWords+bit/wordBits] |= uint32(code+middle) << (bit % wordBits)
		}
	}
	return l.finishRows(s, rows)
}

// checkRange checks that each signed byte fits the layer's bit width.
func (s integers) checkRange(what string, values []byte) error {
	middle, mask := byte(s.middle()), byte(s.mask())
	if i := slices.IndexFunc(values, func(v byte) bool { return v+middle > mask }); i >= 0 {
		return contradiction(string(s.Format), fmt.Sprintf("a %s of %d", what, int8(values[i])))
	}
	return nil
}

// finishRows is finish for compressed-tensors' packed rows. Each code, like each packed zero point, is a signed value
// plus half the range.
func (l *Layer) finishRows(s integers, rows []uint32) error {
	groups, middle := s.Groups(), s.middle()
	zero := func(_, _ int64) uint32 { return middle }
	switch l.zeros.DType {
	case tensor.I8:
		if err := s.checkRange("zero point", s.zeros); err != nil {
			return err
		}
		zero = func(g, n int64) uint32 { return uint32(s.zeros[n*groups+g]) + middle }
	case tensor.I32:
		zero = func(g, n int64) uint32 { return s.field(tensor.View[uint32](s.zeros)[g:], n, groups) }
	}
	scales := transposed(tensor.View[uint16](s.scales), s.N, groups)
	return s.finish(transposed(rows, s.N, int64(len(rows))/s.N), tensor.View[byte](scales), zero)
}
