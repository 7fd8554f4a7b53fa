// Package hard makes the values that real models have and Gaussian data lacks. Its constants are values of a case's `data`.
package hard

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// The kinds of activations.
const (
	// Outliers has outlier channels in every row, and massive activations in every other.
	Outliers    = "outliers"
	Small       = "small-values"
	NonzeroMean = "nonzero-mean"
	// Huge is past f16's range, and so only for bf16.
	Huge = "huge-values"
	// NonFinite has NaN in row 0 and infinity in row 2. Those rows' outputs are not checked.
	NonFinite = "non-finite"
)

// The kinds of weights, as quant.Shape makes them.
const (
	SignedScales    = "signed-scales"
	SubnormalScales = "subnormal-scales"
)

// FirstRow has ordinary values, and a larger batch starts with the rows of a smaller one. verify tests batch invariance on it.
const FirstRow = "first-row"

// KindsOf lists every kind that activations of the dtype can have, and the kinds of weights.
func KindsOf(dtype tensor.DType) []string {
	kinds := []string{Outliers, Small, NonzeroMean, NonFinite, SignedScales, SubnormalScales}
	if dtype == tensor.BF16 {
		kinds = append(kinds, Huge)
	}
	return kinds
}

// Is reports whether a case's data is one of this package's.
func Is(data string) bool {
	return data == FirstRow || QuantisesExactly(data) || slices.Contains(KindsOf(tensor.BF16), data)
}

// In the inputs of SmolLM2-135M's linear layers, 1 to 8% of the channels are outliers, of up to 83 times a typical one. Its largest
// activation is 2,580, and a typical channel can be as small as 0.004.
const (
	outlierEvery, outlierFactor = 64, 64
	// Massive is the size of a massive activation among values of about 1. A row has up to two.
	Massive = 2500

	small, verySmall, huge = 0x1p-7, 0x1p-13, 0x1p17
)

// maxElements bounds the host's work for one pass. Later rows stay ordinary, or repeat the first ones if all must be of the kind.
const maxElements = 1 << 21

// Rows describes one pass's Gaussian activations.
type Rows struct {
	DType        tensor.DType
	Count, Width int64
	Deviation    float32
	// Normalised keeps each row's RMS when it gains outliers, as the norm before an FFN does.
	Normalised bool
	// ActQuant is the format that they will be quantised to, and GlobalScale its static scale, if it has one.
	ActQuant    quant.ActQuant
	GlobalScale float32
}

// Harden turns each pass's Gaussian rows in dst into that kind. Any other kind leaves them alone.
func (r Rows) Harden(dev device.Device, dst device.Buffer, kind string, random synth.Stream, passes synth.Passes) error {
	if !slices.Contains([]string{Outliers, Small, NonzeroMean, Huge, NonFinite}, kind) && !QuantisesExactly(kind) {
		return nil
	}
	rows, row := min(r.Count, max(maxElements/r.Width, 3)), make([]float32, r.Width)
	for pass := range passes.Count {
		all := dst.Split(passes.Count).At(pass)
		own := all.Slice(0, rows*r.Width*r.DType.Size())
		data, err := device.Download(dev, own)
		if err != nil {
			return err
		}
		for i := range rows {
			r.DType.Widen(row, data[i*r.Width*r.DType.Size():])
			r.harden(row, i, kind, random.OfPass(passes.First+uint64(pass)))
			for k, value := range row {
				r.DType.SetValue(data, i*r.Width+int64(k), value)
			}
		}
		if err := dev.Write(own, data); err != nil {
			return err
		}
		for at := own.Size(); QuantisesExactly(kind) && at < all.Size(); at += own.Size() {
			size := min(own.Size(), all.Size()-at)
			if err := dev.Copy(all.Slice(at, size), own.Slice(0, size)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Rows) harden(row []float32, index int64, kind string, random synth.Stream) {
	channel := func(draw int64) uint64 { return random.Bits(-1-draw) % uint64(len(row)) }
	switch kind {
	case Outliers:
		before := rms(row)
		for k := channel(0) % outlierEvery; k < uint64(len(row)); k += outlierEvery {
			row[k] *= outlierFactor
		}
		if index%2 == 0 {
			row[channel(1)], row[channel(2)] = Massive*r.Deviation, -Massive*r.Deviation
		}
		if after := rms(row); r.Normalised && after > 0 {
			scale(row, before/after)
		}
	case ExactCodes, EvenCodes:
		r.setExactCodes(row, kind, index, random)
	case RowEnds:
		const kept = 8
		if r.setExactCodes(row, kind, index, random); len(row) > 2*kept {
			clear(row[kept : len(row)-kept])
		}
	case Small:
		scale(row, []float32{verySmall, small}[index%2])
	case Huge:
		scale(row, huge)
	case NonzeroMean:
		for k := range row {
			row[k] += r.Deviation
		}
	case NonFinite:
		if IsNonFinite(index) {
			row[channel(index)] = float32([]float64{math.NaN(), math.Inf(1)}[index/2])
		}
	}
}

// IsNonFinite reports whether NonFinite spoils that row of a pass.
func IsNonFinite(row int64) bool { return row == 0 || row == 2 }

// Coherence is how much more the rounding of weights and of partial sums errs on that kind of activations. With a mean as large as
// the deviation, half of the power in a group of weights adds up in phase.
func Coherence(kind string, group int64) float64 {
	if kind != NonzeroMean {
		return 1
	}
	return math.Sqrt(1 + float64(group)/2)
}

func scale(row []float32, factor float32) {
	for k := range row {
		row[k] *= factor
	}
}

func rms(row []float32) float32 {
	var squares float64
	for _, value := range row {
		squares += float64(value) * float64(value)
	}
	return float32(math.Sqrt(squares / float64(len(row))))
}
