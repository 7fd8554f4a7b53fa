package count

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"1048576": 1 << 20, "844_000_000_0": 8_440_000_000, "8.44e9": 8_440_000_000, "8.44E+9": 8_440_000_000,
		"2^30": 1 << 30, "16M": 16e6, "16m": 16e6, "256Mi": 256 << 20, "256MI": 256 << 20, "1.5k": 1500,
		" 7 ": 7, "010": 10, "2^48": Max, "1^999": 1, "10e-1": 1, "1.": 1, ".5ki": 512,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for text, cause := range map[string]string{
		"0": "too small", "-5": "too small", "0e9": "too small", "-2^3": "too small",
		"1.5": "not a whole", "1e-400": "not a whole",
		"2^49": "too large", "1e400": "too large", "9^99999999999999999999": "too large", strings.Repeat("9", 999): "too large",
		"": "not a count", "1,,2": "not a count", "16MB": "not a count", "0x10": "not a count", "NaN": "not a count",
		"1,000,000": "ambiguous", "268,435,456": "ambiguous", "7,1,000": "ambiguous",
		"9..3": "backwards", "1..2^40": "more than 4096", "1..4096,5000": "more than 4096",
	} {
		if got, err := ParseSizes(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("ParseSizes(%.20q) = %v, %v; want an error with %q", text, got, err, cause)
		}
	}
}

func TestParseList(t *testing.T) {
	for text, want := range map[string][]int64{
		"1,5,8,16": {1, 5, 8, 16}, "3..5": {3, 4, 5}, "2,1..3": {2, 1, 3}, "128,256": {128, 256}, "1k, 2^4": {1000, 16},
	} {
		if got, err := ParseList(text); !slices.Equal(got, want) || err != nil {
			t.Errorf("ParseList(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
}

func FuzzParseSizes(f *testing.F) {
	for _, seed := range []string{"1", "8.44e9", "2^30", "256Mi,16M", "1..16", "1,000", "1_0e-1", "0^0", ".e1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, err := ParseSizes(text)
		if (err == nil) != (len(list) > 0) || len(list) > MaxList {
			t.Fatalf("%d values with error %v", len(list), err)
		}
		for _, n := range list {
			if again, err := Parse(strconv.FormatInt(n, 10)); again != n || n < 1 {
				t.Fatalf("%d reads back as %d, %v", n, again, err)
			}
		}
	})
}

func ExampleParse() {
	fmt.Println(Parse("8.44e9"))
	// Output: 8440000000 <nil>
}
