package check

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// Rounding says where a GEMM rounds, beyond f32 accumulation and one rounding of its output.
type Rounding struct {
	// Weights and Activations round each code * scale to 16 bits.
	Weights, Activations bool
	// WeightsTo8Bits is the precision 8bit-weights.
	WeightsTo8Bits bool
	// FP8Terms is how many terms the FP8 MMA accumulates before they are promoted to f32, or 0.
	FP8Terms int64
}

// RoundingOf is what a planner's pass states.
func RoundingOf(pass ops.Pass) Rounding {
	r := Rounding{Weights: pass.RoundsWeights, Activations: pass.RoundsActivations, WeightsTo8Bits: pass.RoundsWeightsTo8Bits}
	if pass.FP8Accumulation {
		r.FP8Terms = cmp.Or(pass.FP8AccumulationK, quant.FP8Block)
	}
	return r
}

// UserRounding is what a user's kernel may do: all that a built-in one may, at the precision that it claims.
func UserRounding(s quant.Shape, claims workload.Claims) Rounding {
	r := Rounding{Weights: true, Activations: s.ActQuant != quant.ActNone, WeightsTo8Bits: claims.Allows(result.EightBitWeights) && s.ActQuant.Is8Bit()}
	switch {
	case s.ActQuant.CodesDType() == tensor.E4M3:
		r.FP8Terms = s.K
	case s.ActQuant.IsFP4(): // E4M3 holds its codes, for a GPU with no FP4 MMA
		r.FP8Terms = min(s.K, quant.FP8Block)
	}
	return r
}

const (
	// roundingsBound is in units of roundoff * norm, for rounding one operand of every term. Those errors are independent, with a
	// standard deviation of about 0.42 units, or 0.7 if zero point * scale is rounded too. Accumulating 64 terms in 16 bits reaches 2.4.
	roundingsBound = 5
	// eightBitNoise is the RMS error of rounding both a weight's scale and their product to E4M3, whose roundoff is 2^-4.
	eightBitRoundoff, eightBitNoise = 0x1p-4, 0.04
	// eightBitBias is the gain from those roundings. A code times an E4M3 scale has only a few dozen significands, each with its
	// own fixed error: NVFP4 gains 0.4% by them, and int4 loses up to 0.7%.
	eightBitBias = 0x1p-7
	// FP8MMAError bounds the error of 128 terms, relative to their norm. Hopper's FP8 tensor cores align the products and the
	// accumulator to the largest of them, and truncate each toward zero at fp8MMAUlp.
	FP8MMAError, fp8MMAUlp = 0x1p-8, 0x1p-13
)

// fp8Noise bounds the truncations of the products, which have either sign, and scale with the accumulator.
func (r Rounding) fp8Noise() float64 {
	if r.FP8Terms == 0 {
		return 0
	}
	return FP8MMAError * math.Sqrt(max(float64(r.FP8Terms)/128, 1))
}

// fp8Shrink bounds the truncations of the accumulator, one for each k32 step, which all go toward zero.
func (r Rounding) fp8Shrink() float64 { return float64(tensor.CeilDiv(r.FP8Terms, 32)) * fp8MMAUlp / 2 }

// Tolerance bounds the error of these roundings in one output.
func (r Rounding) Tolerance(dtype tensor.DType) Tolerance {
	t := Tolerance{OfValue: r.fp8Noise() + r.fp8Shrink(), OfNorm: r.fp8Noise()}
	if r.Weights {
		t.OfNorm = math.Hypot(t.OfNorm, roundingsBound*dtype.Roundoff())
	}
	if r.Activations {
		// Equal codes round alike, so their errors can add up to a gain.
		t.OfValue, t.OfNorm = t.OfValue+dtype.Roundoff(), math.Hypot(t.OfNorm, roundingsBound*dtype.Roundoff())
	}
	if r.WeightsTo8Bits {
		t.OfValue, t.OfNorm = t.OfValue+eightBitRoundoff, math.Hypot(t.OfNorm, roundingsBound*eightBitRoundoff)
		t.Absolute = 0x1p-100 // a scale that is subnormal in f32 may be lost
	}
	return t
}

// IsCoarse reports whether Tolerance is wide enough to pass a gain of a few percent, so that the tests of Noise are needed.
func (r Rounding) IsCoarse() bool { return r.WeightsTo8Bits || r.FP8Terms > quant.FP8Block }

// Noise is what these roundings, and those to 16 bits, explain in a GEMM of that shape.
func (r Rounding) Noise(s quant.Shape) *Noise {
	ofEach := math.Hypot(s.DType.Roundoff(), r.fp8Noise()/4)
	n := &Noise{Terms: s.K, Explained: &Explained{
		OfValue: math.Hypot(ofEach, r.fp8Shrink()/2), OfNorm: math.Hypot(ofEach, F32SumError(s.K)), Absolute: s.DType.Smallest(),
		Shrinks: r.fp8Shrink() + r.fp8Noise()/4,
	}}
	if r.WeightsTo8Bits {
		n.Explained.Stated, n.Explained.Bias, n.Explained.RoundedScales = eightBitNoise, eightBitBias, s.Groups()
	}
	return n
}
