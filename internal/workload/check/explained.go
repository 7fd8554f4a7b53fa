package check

import (
	"fmt"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
)

// Explained is the RMS error of a right kernel with quantised activations. Its parts add in quadrature.
type Explained struct {
	OfValue, OfNorm, Absolute float64
	// Stated is relative to the norm too, and is from the words of a precision.
	Stated float64
	// Shrinks is the gain that truncation may lose.
	Shrinks float64
	// Bias is a gain of either sign that does not average out, as equal weights round alike.
	Bias float64
	// RoundedScales counts a column's scales, if they may be rounded to 8 bits. Each one's error is a gain on its terms.
	RoundedScales int64
	// Tails is the kurtosis of the terms over that of normal numbers, where that is above 1.
	Tails float64
	// Quantiser is for a kernel that quantises by its own rule, and is compared with the product of unquantised activations. It names
	// a source with an Expected for each of those that Add gets: the product of the QuantiserErrors and the weights. Its Value is the
	// reference quantiser's error in that output, and its Norm is the RMS of such errors.
	Quantiser string
}

// AddSums also explains the roundings of a running sum, which that tolerance bounds.
func (x *Explained) AddSums(bound Tolerance) {
	// The RMS of the values is that of their norms.
	x.Stated, x.Absolute = math.Hypot(x.Stated, SumsNoise*(bound.OfValue+bound.OfNorm)), x.Absolute+SumsNoise*bound.Absolute
}

// fewestTerms are needed for the tests of Explained noise. In a shorter row, the largest value carries the output, and one rule keeps
// it exact where another rounds it.
const fewestTerms = 32

func (c *Comparison) quantiserErrors(offset, bytes int64) ([]Expected, error) {
	if c.Noise.Explained == nil || c.Noise.Explained.Quantiser == "" {
		return nil, nil
	}
	data, err := device.Download(c.Device, c.Sources[c.Noise.Explained.Quantiser].Slice(offset, bytes))
	return ViewExpected(data), err
}

// of gives one output's RMS error, and the reference quantiser's own error in it.
func (x *Explained) of(e Expected, quantiser []Expected, i int64) (rms, own float64) {
	if x == nil {
		return 0, 0
	}
	rms = math.Hypot(math.Hypot(x.OfValue*e.Value, math.Hypot(x.OfNorm, x.Stated)*e.Norm), x.Absolute)
	if quantiser == nil {
		return rms, 0
	}
	return math.Hypot(rms, quantiser[i].Norm), quantiser[i].Value
}

// sharedVariance is the relative variance of a statistic of the noise, from errors that many outputs share: those of a row's
// activations, or of a column's weights and scales.
func (n *Noise) sharedVariance(rows, columns int64) float64 {
	variance := n.termsVariance(rows, columns)
	if scales := n.Explained.RoundedScales; scales > 0 {
		variance += 1 / float64(scales*columns)
	}
	return variance
}

func (n *Noise) termsVariance(rows, columns int64) float64 {
	// Errors grow with the values, so a sum's effective length is Terms / kurtosis.
	const kurtosis = 5
	return kurtosis * max(n.Explained.Tails, 1) / float64(n.Terms*min(rows, columns))
}

const explainedDeviations = 6

// sizeLimit bounds an RMS error over the one that is explained, where their ratio has that variance.
func (n *Noise) sizeLimit(variance float64) float64 {
	// Only a scale that is a power of two rounds a row's largest value, which has about this share of the row's power.
	largest := 8 * max(n.Explained.Tails, 1) / float64(n.Terms)
	return sizeMargin * (1 + largest + explainedDeviations*math.Sqrt(variance))
}

func (n *Noise) sizeFault(m moments, rows, columns int64) string {
	if ratio := math.Sqrt(m.rr / m.xx); ratio > n.sizeLimit(1/m.count+n.sharedVariance(rows, columns)/2) {
		return fmt.Sprintf("its RMS error is %.1f times what its formats and precision explain", ratio)
	}
	return ""
}

// explainedGainFault allows a gain between 0 and the reference quantiser's. ofOutputs is its variance, were all errors independent.
func (n *Noise) explainedGainFault(m moments, ofOutputs, roundoff float64, rows, columns int64) string {
	gain, reference := m.re/m.ee, m.de/m.ee
	noisePower := max(m.rr/m.ee-gain*gain, m.xx/m.ee)
	variance := max(ofOutputs, noisePower/m.count) + noisePower*n.sharedVariance(rows, columns)
	allowed := 2*roundoff + n.Explained.Bias + explainedDeviations*(1+2*fewestOutputs/m.count)*math.Sqrt(variance)
	if gain > 0 {
		allowed += max(reference, 0)
	} else {
		// A quantiser that minimises its error shrinks values by its noise's power.
		allowed += max(-reference, noisePower) + n.Explained.Shrinks
	}
	if math.Abs(gain) <= allowed {
		return ""
	}
	return describeGain(gain, allowed)
}

// sameRuleFault tests the gain against the reference's quantised result. Most kernels quantise nearly as the reference does, and
// then the noise that hides a wrong gain cancels.
func (n *Noise) sameRuleFault(m moments, roundoff float64, rows, columns int64) string {
	if m.dd == 0 || m.ee == 0 {
		return ""
	}
	gain := (m.re - m.de) / m.ee
	noisePower := max((m.rr-2*m.rd+m.dd)/m.ee-gain*gain, 0)
	// The part of the quantiser's errors that the kernel does not share may hold a larger part of their gain.
	const margin = 4
	unshared := margin * noisePower / (m.dd / m.ee)
	if unshared >= 1 {
		return ""
	}
	// A difference in one large term is nearly all gain, so that counts as noise too.
	variance := (noisePower + gain*gain) * (1/m.count + n.sharedVariance(rows, columns))
	allowed := 2*roundoff + n.Explained.Bias + unshared*math.Abs(m.de/m.ee) + noisePower
	allowed += explainedDeviations * (1 + 2*fewestOutputs/m.count) * math.Sqrt(variance)
	if gain < 0 {
		allowed += n.Explained.Shrinks
	}
	if math.Abs(gain) <= allowed {
		return ""
	}
	return describeGain(gain, allowed)
}
