package hard

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// The kinds of activations that every sound quantiser keeps exact, in the case's format or a finer one, so that its noise can hide
// no fault.
const (
	ExactCodes = "exact-codes"
	// EvenCodes has rows of one size, so that its errors compare with those of ordinary rows.
	EvenCodes = "even-codes"
	// RowEnds is zero but for the first and last few of a row. There a ragged tile loses inputs, too few to show in a long sum.
	RowEnds = "row-ends"
)

// QuantisesExactly holds for those kinds.
func QuantisesExactly(kind string) bool {
	return kind == ExactCodes || kind == EvenCodes || kind == RowEnds
}

// largest bounds the magnitude of that kind of activations.
func (r Rows) largest(kind string) float32 {
	const ordinary = 8 // synth's normal numbers end at 6 deviations
	switch kind {
	case Outliers:
		if r.Normalised {
			return min(Massive, 2*float32(math.Sqrt(float64(r.Width)))) * r.Deviation
		}
		return Massive * r.Deviation
	case Small:
		return ordinary * small * r.Deviation
	case Huge:
		return ordinary * huge * r.Deviation
	}
	return ordinary * r.Deviation
}

func powerOfTwoBelow(x float32) float32 { return float32(math.Ldexp(1, math.Ilogb(float64(x)))) }

// Calibrate gives a synthetic static scale whose range holds that kind.
func (r Rows) Calibrate(kind string) float32 { return StaticScaleFor(r.ActQuant, r.largest(kind)) }

// StaticScaleFor gives a static scale whose range holds that magnitude. It is no power of two,
// so that a kernel cannot misapply it unnoticed, and has two significant bits, so that ExactCodes fit 16 bits.
func StaticScaleFor(format quant.ActQuant, largest float32) float32 {
	return 3 * powerOfTwoBelow(largest/format.StaticRange(1))
}

// Fitted shrinks the rows until that kind lies in the range of GlobalScale.
func (r Rows) Fitted(kind string) Rows {
	if room := r.ActQuant.StaticRange(r.GlobalScale) / r.largest(kind); room < 1 {
		r.Deviation *= powerOfTwoBelow(room)
	}
	return r
}

// setExactCodes uses 1.5 times a power of two, which E2M1 and E4M3 hold under any scale that is such a number or a power of two.
// For INT8, the codes are the same under amax / 127, amax / 127.5 and amax / 128. Rows and blocks differ in size, so that a wrong
// scale shows.
func (r Rows) setExactCodes(row []float32, kind string, index int64, random synth.Stream) {
	top := 1.5 * 32 * powerOfTwoBelow(r.Deviation)
	if r.ActQuant.HasGlobalScale() {
		top = 1.5 * r.GlobalScale * powerOfTwoBelow(r.ActQuant.StaticRange(1)/1.5)
	}
	if kind != EvenCodes {
		top *= []float32{1, 0x1p-9, 0x1p-5, 0x1p-2, 0x1p-7}[index%5]
	}
	levels, block := []float32{1, -1, 0.5, -0.5, 0.25, -0.25, 1, -1, 0}, r.ActQuant.Block()
	if r.ActQuant == quant.ActInt8Token {
		top, levels = top/1.5/64, []float32{63, -63, 0}
	}
	for k := range r.Width {
		at := index*r.Width + k
		row[k] = top * levels[random.Bits(at)%uint64(len(levels))]
		if r.ActQuant == quant.ActInt8Token && k%32 == 0 {
			row[k] = top * 127
		}
		if block > 0 {
			row[k] /= float32(int(1) << (random.Bits(at-k%block) >> 32 % 3))
		}
	}
}
