package moe

import (
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// The reference under quantised activations. A last-bit difference in the GLU's result moves a code, or a scale and all its codes, so
// no two kernels give the down GEMM the same input. Every kernel is therefore compared with the layer in which that input is not
// quantised, and may err as much as the reference's quantiser does. So is x, for a kernel that quantises it by a rule of its own.

// What the problem keeps for that.
const (
	inputSizes, quantiserParts = "reference input sizes", "reference quantiser parts"
	// quantiserErrors is check.Explained's Quantiser.
	quantiserErrors = "reference quantiser errors"
)

func (s shape) keptForQuantisers(tokens int64) []tensor.Spec {
	if !s.quantisesActivations() {
		return nil
	}
	return []tensor.Spec{
		check.Scratch(inputSizes, tokens*s.Hidden, 8), check.Scratch(quantiserParts, tokens*max(s.Hidden, s.TopK*s.Inter), 8),
		check.Scratch(quantiserErrors, tokens*s.Hidden, kernels.ExpectedBytes),
	}
}

// quantiserUse is what one run of the reference does at a GEMM's input.
type quantiserUse struct {
	// rounds replaces the values by their codes' values.
	rounds bool
	// part / unit joins each value's size, so that unit times an output's norm covers the quantiser too. A unit of 0 leaves sizes alone.
	part check.Part
	unit float64
}

// quantised runs the reference twice. It leaves check.Products with norms that bound each output at a.ofNorm, and quantiserErrors.
func (r reference) quantised(a allowance, data string) error {
	errors, bounds := r, r
	errors.sources = maps.Clone(r.sources)
	errors.sources[check.Products] = r.sources[quantiserErrors]
	errors.atGated = quantiserUse{rounds: true, part: check.QuantiserErrors, unit: a.rms}
	bounds.atGated = quantiserUse{part: check.QuantiserErrorBounds, unit: a.ofNorm / check.AnyRule}
	if a.anyRule {
		errors.atInput, bounds.atInput = errors.atGated, bounds.atGated
		if hard.QuantisesExactly(data) {
			bounds.atInput.part = check.QuantiserErrors
		}
	} else {
		errors.atInput.rounds, bounds.hasGateAndUp = true, true
	}
	if err := errors.run(); err != nil {
		return err
	}
	if err := bounds.run(); err != nil {
		return err
	}
	p := kernels.ReferenceExpertErrorsParams{Quantised: kernels.At(quantiserErrors), Exact: kernels.At(check.Products), Count: r.count * r.Hidden, Unit: a.rms}
	quantised, exact := check.ViewExpected(r.sources[quantiserErrors].Bytes()), check.ViewExpected(r.sources[check.Products].Bytes())
	return r.forEachItem(kernels.ReferenceExpertErrors, p, p.Count, func(i int64) {
		quantised[i].Value, quantised[i].Norm = quantised[i].Value-exact[i].Value, quantised[i].Norm*p.Unit
	})
}

// inputSizesName is the source of the sizes of x, which are its values unless a quantiser adds to them.
func (r reference) inputSizesName() string {
	if r.atInput.unit > 0 {
		return inputSizes
	}
	return check.Rows
}

func (r reference) quantiseInput() error {
	if r.atInput.unit > 0 {
		if err := r.copyValues(inputSizes, check.Rows, r.count*r.Hidden); err != nil {
			return err
		}
	}
	return r.quantise(r.atInput, check.Quantiser{Shape: r.Gate.Shape, Name: input}, check.Rows, inputSizes, r.count)
}

func (r reference) quantiseGated() error {
	return r.quantise(r.atGated, check.Quantiser{Shape: r.Down.Shape, Name: moeop.Gated}, gatedValues, gatedSizes, r.count*r.TopK)
}

func (r reference) copyValues(to, from string, count int64) error {
	return r.dev.Copy(r.sources[to].Slice(0, 8*count), r.sources[from].Slice(0, 8*count))
}

func (r reference) quantise(use quantiserUse, q check.Quantiser, valuesName, sizesName string, rows int64) error {
	if use.unit > 0 {
		p := kernels.ReferenceExpertSizesParams{Parts: kernels.At(quantiserParts), Sizes: kernels.At(sizesName), Count: rows * q.K, Unit: use.unit}
		if err := r.copyValues(quantiserParts, valuesName, p.Count); err != nil {
			return err
		}
		if err := q.Replace(r.dev, r.sources, quantiserParts, rows, use.part); err != nil {
			return err
		}
		parts, sizes := viewValues(r.sources[quantiserParts]), viewValues(r.sources[sizesName])
		if err := r.forEachItem(kernels.ReferenceExpertSizes, p, p.Count, func(i int64) { sizes[i] = math.Hypot(sizes[i], parts[i]/p.Unit) }); err != nil {
			return err
		}
	}
	if !use.rounds {
		return nil
	}
	return q.Replace(r.dev, r.sources, valuesName, rows, check.QuantisedValues)
}

func viewValues(b device.Buffer) []float64 { return tensor.View[float64](b.Bytes()) }

// withQuantisers widens an allowance for 16-bit activations, and adds the tests of size, gain and place. sums is the share of a
// norm that 16-bit sums may lose.
func (p *problem) withQuantisers(a allowance, rounding check.Rounding, sums float64, data string) allowance {
	s := p.shape
	// A norm counts each GEMM's value beside its terms, so it is sqrt(2) times theirs.
	bound, ofGEMM := rounding.Tolerance(s.DType), rounding.Noise(s.Down.Shape).Explained
	a.ofNorm = math.Hypot(a.ofNorm, math.Hypot(bound.OfValue, bound.OfNorm))
	a.rms = math.Hypot(math.Hypot(ofGEMM.OfValue, ofGEMM.OfNorm), math.Hypot(ofGEMM.Stated, check.SumsNoise*sums)) / math.Sqrt2
	// A gain in x counts once through up, and up to twice through gate.
	const gainsOfInput = 3
	terms := min(s.Hidden, s.Inter)
	a.noise = &check.Noise{Terms: terms, Explained: &check.Explained{
		Absolute: float64(1+s.TopK) * s.DType.Smallest(), Shrinks: (gainsOfInput + 1) * ofGEMM.Shrinks, RoundedScales: ofGEMM.RoundedScales,
		Bias: ofGEMM.Bias, Quantiser: quantiserErrors, Tails: float64(terms) * (1/float64(s.Hidden) + gatedTails/float64(s.Inter)/p.effectiveExperts()),
	}}
	if a.anyRule && s.ActQuant() == quant.ActInt8Token && hard.QuantisesExactly(data) {
		const unit = 0x1p-7 // by which a scale of amax / 128 differs
		a.ofNorm, a.rms = a.ofNorm+gainsOfInput*unit, math.Hypot(a.rms, unit)
		a.noise.Explained.Shrinks += gainsOfInput * unit
	}
	return a
}

// gatedTails is the kurtosis of the GLU's results, over that of normal numbers. A few of them carry most of a row's power.
const gatedTails = 4

// effectiveExperts is how many equal results a token's sum averages, as routing weights vary and some ids are -1.
func (p *problem) effectiveExperts() float64 {
	var assigned int
	for _, l := range p.loads() {
		assigned += len(l.assignments)
	}
	return max((1+float64(assigned)/float64(p.Tokens))/2, 1)
}
