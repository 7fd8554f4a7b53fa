package userkernel

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// PrecisionWords lists what a precision may have.
var PrecisionWords = []string{result.SixteenBitSums, result.EightBitWeights}

// ParsePrecision reads a list of words, and sorts it.
func ParsePrecision(text string) (words []string, _ error) {
	for word := range strings.SplitSeq(text, ",") {
		if word = strings.TrimSpace(word); !slices.Contains(PrecisionWords, word) {
			return nil, fmt.Errorf("there is no word %q: choose from %s", word, strings.Join(PrecisionWords, ", "))
		}
		words = append(words, word)
	}
	return slices.Compact(slices.Sorted(slices.Values(words))), nil
}

// WithPrecision adds words to the kernel's own.
func (k Kernel) WithPrecision(words []string) Kernel {
	k.Precision = slices.Compact(slices.Sorted(slices.Values(slices.Concat(k.Precision, words))))
	return k
}

func (k Kernel) tolerance() float64 {
	fraction, _ := strconv.ParseFloat(k.Directives["tolerance"], 64) // 0 where there is none
	return fraction
}

func (k Kernel) claims() workload.Claims {
	return workload.Claims{
		Tolerance: k.tolerance(), Precision: k.Precision, Recipe: k.Directives["recipe"], ScaleLayout: k.Directives[scaleLayout],
		Deterministic: k.Directives["deterministic"] == "yes", BatchInvariant: k.Directives["batch-invariant"] == "yes",
	}
}
