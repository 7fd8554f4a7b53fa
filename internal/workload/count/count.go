// Package count reads counts as people type them: 1048576, 1_000, 8.44e9, 2^30, 16M, 256Mi.
package count

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

const (
	// Max is the largest count. It is far past any memory and leaves byte sizes room in an int64.
	Max = 1 << 48
	// MaxList is the longest list or range.
	MaxList = 4096

	maxTextLength = 64
	maxExponent   = 99
)

var (
	decimal = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)(?:e([+-]?\d+)|([kmgt]i?))?$`)
	power   = regexp.MustCompile(`^(\d+)\^(\d+)$`)

	suffixes = map[string]int64{
		"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	}
)

// Parse reads one count, which must be a whole number from 1 to Max.
func Parse(text string) (int64, error) {
	text = strings.TrimSpace(text)
	if len(text) > maxTextLength {
		return 0, fmt.Errorf("a count of %d characters is too large: the limit is 2^48", len(text))
	}
	digits, negative := strings.CutPrefix(strings.ToLower(strings.ReplaceAll(text, "_", "")), "-")
	value := exactValue(digits)
	switch {
	case value == nil:
		return 0, fmt.Errorf("%q is not a count: write it like 1048576, 8.44e9, 2^30, 16M or 256Mi", text)
	case negative || value.Sign() == 0:
		return 0, fmt.Errorf("%s is too small: a count is 1 or more", text)
	case !value.IsInt():
		return 0, fmt.Errorf("%s is not a whole number", text)
	case value.Num().Cmp(big.NewInt(Max)) > 0:
		return 0, fmt.Errorf("%s is too large: the limit is 2^48", text)
	}
	return value.Num().Int64(), nil
}

// exactValue works in rationals, because 8.44 times 1e9 is not whole in floating point.
func exactValue(text string) *big.Rat {
	if m := power.FindStringSubmatch(text); m != nil {
		base, _ := new(big.Int).SetString(m[1], 10)
		return new(big.Rat).SetInt(base.Exp(base, big.NewInt(boundedExponent(m[2])), nil))
	}
	m := decimal.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	value, _ := new(big.Rat).SetString(fmt.Sprintf("%se%d", m[1], boundedExponent(m[2])))
	return value.Mul(value, big.NewRat(suffixes[m[3]], 1))
}

// boundedExponent keeps 9^999999999 cheap. Past the bound every value is refused anyway.
func boundedExponent(text string) int64 {
	exponent, _ := strconv.ParseInt(text, 10, 64) // saturates on overflow, and is 0 for ""
	return min(max(exponent, -maxExponent), maxExponent)
}
