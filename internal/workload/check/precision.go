package check

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// SumsShare bounds the error of a running sum that is rounded so many times to the dtype, in any order. That sum stays within
// about |value| + 2*norm, and the roundings are independent. So the error is below share * (|value| + 2*norm), by over six
// standard deviations.
func SumsShare(dtype tensor.DType, roundings float64) float64 {
	return 2 * math.Sqrt(roundings) * dtype.Roundoff()
}

// SumRoundings is how often 16bit-sums lets a sum of k terms be rounded: after each MMA of 16 terms, and after each term of a
// partial sum of up to 128.
func SumRoundings(k int64) float64 { return float64(tensor.CeilDiv(k, 16) + min(k, 128)) }

// SumsNoise is the RMS error of all those roundings, as a share of their bound.
const SumsNoise = 0.06

// NoiseOf is the Noise of a kernel's claims, or nil where the strict bound on each output is test enough. strict is that bound's
// share of the claimed one.
func NoiseOf(claims workload.Claims, strict float64, terms int64) *Noise {
	// A right strict kernel's RMS error is under a quarter of its bound.
	n := &Noise{Ordinary: strict / 4, Terms: terms}
	switch sums := claims.Allows(result.SixteenBitSums); {
	case sums && claims.Tolerance == 0:
		n.Most = math.Hypot(SumsNoise, n.Ordinary)
		n.Ordinary = n.Most / 2
	case sums:
		n.Ordinary = math.Hypot(SumsNoise/2, n.Ordinary)
	case claims.Tolerance == 0:
		return nil
	}
	return n
}

// looserPrecisions lists what a kernel could add to its claims, with the fewest words first.
func looserPrecisions(claims workload.Claims, words []string) [][]string {
	sets := [][]string{nil}
	for _, word := range slices.DeleteFunc(words, claims.Allows) {
		for _, set := range sets {
			sets = append(sets, append(slices.Clip(set), word))
		}
	}
	return sets[1:]
}

// ByPrecision checks a user's kernel under its claims. Outputs that fail them, but pass with 16bit-sums or more of the words, are
// imprecise and no fault. judge also gives their relative RMS error.
func ByPrecision(claims workload.Claims, judge func(workload.Passes, workload.Claims) (workload.Verdict, float64, error), words ...string) workload.Check {
	// A precision that has failed once is not tried again, and each is named only by the first pass that needs it.
	left, named := looserPrecisions(claims, append([]string{result.SixteenBitSums}, words...)), false
	return func(passes workload.Passes) (workload.Verdict, error) {
		verdict, rms, err := judge(passes, claims)
		if err != nil || verdict.Fault == "" {
			return verdict, err
		}
		measured := ""
		if !math.IsNaN(rms) && !math.IsInf(rms, 0) {
			measured = fmt.Sprintf("; its relative RMS error is %.2g", rms)
		}
		for i, more := range left {
			looser := claims
			looser.Precision = slices.Sorted(slices.Values(slices.Concat(claims.Precision, more)))
			loose, _, err := judge(passes, looser)
			if err != nil || loose.Fault == "" {
				if i > 0 || !named {
					loose.Imprecise = fmt.Sprintf("it fails its precision, and passes with `fp4bench precision: %s`%s", strings.Join(looser.Precision, ","), measured)
				}
				left, named = left[i:], true
				return loose, err
			}
		}
		verdict.Fault += measured
		return verdict, nil
	}
}
