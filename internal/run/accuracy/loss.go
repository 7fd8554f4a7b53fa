package accuracy

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// totals accumulates the error statistics of one scheme over some weights.
type totals struct {
	weights, bits int64
	// signal and noise are the sums of the squares of the weights, and of their errors.
	signal, noise float64
	// largest is the largest absolute error as float64 bits, which order as the values do.
	largest          uint64
	clipped, flushed int64
}

func (l *totals) add(other totals) {
	*l = totals{
		l.weights + other.weights, l.bits + other.bits, l.signal + other.signal, l.noise + other.noise,
		max(l.largest, other.largest), l.clipped + other.clipped, l.flushed + other.flushed,
	}
}

// one converts a bool to 0 or 1. It compiles to a flag read, where an if around the sum would branch.
func one(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// reachSlack keeps a block's largest weight from counting as clipped only because its f32 scale was rounded.
const reachSlack = 1 + 0x1p-20

// tally adds one block's errors. A code dequantises to levels[code] * unit, and a value outside [lowest, highest] *
// unit counts as clipped.
func (l *totals) tally(values []float32, codes []uint8, levels *[256]float64, unit, lowest, highest float64) {
	const signBit = 1 << 63
	low, high := lowest*unit*reachSlack, highest*unit*reachSlack
	var noise float64
	var clipped, flushed int64
	largest := l.largest
	codes = codes[:len(values)]
	for i, value := range values {
		x, restored := float64(value), levels[codes[i]]*unit
		noise += float64((x - restored) * (x - restored)) // the conversion prevents FMA, so every CPU gives the same sum
		largest = max(largest, math.Float64bits(x-restored)&^signBit)
		clipped += one(x < low) + one(x > high)
		flushed += one(math.Float64bits(restored)<<1 == 0) & one(math.Float32bits(value)<<1 != 0)
	}
	l.noise, l.largest, l.clipped, l.flushed = l.noise+noise, largest, l.clipped+clipped, l.flushed+flushed
}

func levelsOf(decode func(code uint8) float32) *[256]float64 {
	var levels [256]float64
	for code := range levels {
		levels[code] = float64(decode(uint8(code)))
	}
	return &levels
}

var (
	e2m1Levels, e4m3Levels = levelsOf(minifloat.DecodeE2M1), levelsOf(minifloat.DecodeE4M3)
	// integerLevels has q - z at 255 + q - z, so that a zero point is an offset into it.
	integerLevels = func() (levels [511]float64) {
		for i := range levels {
			levels[i] = float64(i - math.MaxUint8)
		}
		return levels
	}()
)

// meter quantises one matrix in bands of quant.BandRows rows, and keeps only the error statistics.
type meter struct {
	quant.Shape
	totals
	fp4   quant.FP4
	codes []uint8
}

func newMeter(s quant.Shape, recipe string, source tensor.DType, amax float32) *meter {
	return &meter{
		Shape: s, totals: totals{weights: s.K * s.N, bits: storedBits(s)},
		fp4: quant.NewFP4(s.Format, recipe, source, amax), codes: make([]uint8, s.Group),
	}
}

func measureOnCPU(meters []*meter, band []float32) error {
	for _, m := range meters {
		m.measure(band)
	}
	return nil
}

func (m *meter) measure(band []float32) {
	var blockScales []float32
	if m.Format == quant.FP8 {
		blockScales = make([]float32, m.Groups())
		quant.FP8Scales(blockScales, band, m.K)
	}
	isFP4, isFP8, bits := m.Format.IsFP4(), m.Format.IsFP8(), m.Format.Bits()
	for row := range slices.Chunk(band, int(m.K)) {
		for g := range m.Groups() {
			values := row[g*m.Group : min((g+1)*m.Group, m.K)]
			switch {
			case isFP4:
				scale := m.fp4.Scale(quant.Largest(values))
				m.fp4.Encode(m.codes, values, scale)
				m.tally(values, m.codes, e2m1Levels, scale.Unit, -quant.MaxE2M1, quant.MaxE2M1)
			case isFP8:
				scale := m.fp8Scale(values, blockScales, g)
				quant.EncodeFP8(m.codes, values, scale)
				m.tally(values, m.codes, e4m3Levels, float64(scale), -minifloat.MaxE4M3, minifloat.MaxE4M3)
			default:
				grid := quant.NewGrid(values, bits, m.DType)
				grid.Encode(m.codes, values)
				levels := (*[256]float64)(integerLevels[math.MaxUint8-int(grid.Zero):])
				m.tally(values, m.codes, levels, float64(grid.Scale), levels[0], levels[int(grid.Top)])
			}
		}
	}
}

// fp8Scale is that of a row's group g. Only block FP8 shares its scales among the rows.
func (m *meter) fp8Scale(values, blockScales []float32, g int64) float32 {
	switch m.Format {
	case quant.FP8Channel:
		return quant.FP8Scale(quant.Largest(values))
	case quant.MXFP8:
		return minifloat.DecodeE8M0(quant.MXFP8Scale(quant.Largest(values)))
	}
	return blockScales[g]
}

func sumOfSquares(values []float32) (sum float64) {
	for _, x := range values {
		sum += float64(x) * float64(x)
	}
	return sum
}
