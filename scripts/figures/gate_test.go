package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// One run of three has one row 4% high: as NEW it is a false alarm, and as BASE it hides a slowdown.
func TestFiguresCountAlarmsAndMisses(t *testing.T) {
	var files []*result.File
	for _, ns := range []float64{20_000, 20_000, 20_800} {
		files = append(files, resulttest.File(
			resulttest.Row(1, "short", slices.Repeat([]float64{900}, 10)...), resulttest.Row(1, "long", slices.Repeat([]float64{ns}, 10)...),
		))
	}
	f, err := judgePairs(files)
	if err != nil {
		t.Fatal(err)
	}
	table, culprits := f.describe(files)
	for _, want := range []string{"over the 1 rows", "at most 4.00%", "in 2 of 6 ordered pairs", "caught in 10 of 12", "missed 2 times: demo/size=1/long"} {
		if !strings.Contains(table+culprits, want) {
			t.Errorf("no %q in:\n%s", want, table+culprits)
		}
	}
}
