package compare

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

// driftingRuns has two cases of six rows, with rounds within 40% of their level. In NEW one case is 1.4x faster and the
// other 1.4x slower. The first row has steadier rounds, so that by itself it would be slower.
func driftingRuns() (base, next *result.File) {
	base, next = resulttest.File(), resulttest.File()
	for size, drift := range []float64{1.4, 1 / 1.4} {
		for i, variant := range []string{"a", "b", "c", "d", "e", "f"} {
			share := 0.4
			if size+i == 0 {
				share = 0.2
			}
			base.Results = append(base.Results, resulttest.Row(size, variant, around(100, share, 10)...))
			next.Results = append(next.Results, resulttest.Row(size, variant, around(100*drift, share, 10)...))
		}
	}
	return base, next
}

func TestARunThatIsTooNoisyAsAWholeIsNoRegression(t *testing.T) {
	base, next := driftingRuns()
	if alone := mustCompare(t, one(base.Results[0]), one(next.Results[0]), gate); alone.Rows[0].Verdict != Slower {
		t.Fatalf("by itself: %+v", alone.Rows[0])
	}
	for _, c := range []*Comparison{mustCompare(t, files{base}, files{next}, gate), mustCompare(t, files{next}, files{base}, gate)} {
		row := c.Rows[0]
		if c.Outcome != Unsure || len(c.With(Unsure)) != 12 || row.Interval[0] > 0 || row.Interval[1] < 0 || row.Reason == "" || row.NeedsRuns == 0 {
			t.Errorf("%s with %+v", c.Outcome, row)
		}
	}
}

func TestDriftHidesNoOtherFailure(t *testing.T) {
	slowed := func(rows int, factor float64) func(_, next *result.File) {
		return func(_, next *result.File) {
			for i := range rows {
				*next = *resulttest.Slowed(next, i, factor)
			}
		}
	}
	for name, change := range map[string]func(base, next *result.File){
		"a row slower than its case": slowed(1, 1.5),
		"a case that tripled":        slowed(6, 3/1.39),
		"every row slower":           slowed(12, 2),
		"a steady row, 20% slower": func(base, next *result.File) {
			base.Results[0], next.Results[0] = resulttest.Row(0, "a", around(100, 0.05, 10)...), resulttest.Row(0, "a", around(120, 0.05, 10)...)
		},
		"no drift in the other rows": func(base, next *result.File) { copy(next.Results[1:], base.Results[1:]) },
		"a wrong row":                func(_, next *result.File) { next.Results[0].Status = result.Wrong },
		"more memory":                func(base, next *result.File) { base.Results[0].PeakBytes, next.Results[0].PeakBytes = 1, 2 },
		"a loosened row":             func(_, next *result.File) { next.Results[0].Tolerance = 0.1 },
	} {
		base, next := driftingRuns()
		change(base, next)
		if c := mustCompare(t, files{base}, files{next}, gate); c.Outcome != Fail || c.Rows[0].Outcome != Fail {
			t.Errorf("%s: %s with %+v", name, c.Outcome, c.Rows[0])
		}
	}
}

// busyRun has two cases of six rows. The arguments are standard deviations of log time.
func busyRun(random *rand.Rand, betweenRounds, ofCase, ofRow float64) *result.File {
	f := resulttest.File()
	for size := range 2 {
		caseLevel := ofCase * random.NormFloat64()
		for _, variant := range []string{"a", "b", "c", "d", "e", "f"} {
			level, rounds := caseLevel+ofRow*random.NormFloat64(), make([]float64, 10)
			for i := range rounds {
				rounds[i] = 20_000 * math.Exp(level+betweenRounds*random.NormFloat64())
			}
			f.Results = append(f.Results, resulttest.Row(size, variant, rounds...))
		}
	}
	return f
}

// With -v, this prints the rates for busy machines in docs/benchmarks.md.
func TestRatesOnBusyMachines(t *testing.T) {
	const simulations = 200
	for _, test := range []struct{ betweenRounds, ofCase, ofRow, mostAlarms, fewestCaught float64 }{
		{0.1, 0.07, 0, 0.1, 0.99}, {0.3, 0, 0, 0.06, 0.95}, {0.3, 0.2, 0, 0.1, 0.85}, {0.3, 0, 0.2, 0.15, 0.7},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		var alarms, caught float64
		for range simulations {
			base, next := busyRun(random, test.betweenRounds, test.ofCase, test.ofRow), busyRun(random, test.betweenRounds, test.ofCase, test.ofRow)
			if mustCompare(t, files{base}, files{next}, gate).Outcome == Fail {
				alarms++
			}
			if mustCompare(t, files{base}, files{resulttest.Slowed(next, 0, 3)}, gate).Rows[0].Verdict == Slower {
				caught++
			}
		}
		t.Logf("%+v: false alarms %.1f%%, caught %.1f%%", test, 100*alarms/simulations, 100*caught/simulations)
		if alarms > test.mostAlarms*simulations || caught < test.fewestCaught*simulations {
			t.Errorf("%+v is out of bounds", test)
		}
	}
}
