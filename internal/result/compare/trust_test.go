package compare

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

func with(row result.Row, change func(*result.Row)) files {
	change(&row)
	return one(row)
}

func hasNotice(c *Comparison, text string) bool {
	return strings.Contains(strings.Join(c.Notices, "\n"), text)
}

func TestLostAccuracyFails(t *testing.T) {
	erring := func(rms float64) files {
		return with(quiet("a", 100), func(r *result.Row) { r.Metrics = map[string]float64{result.RelativeRMS: rms} })
	}
	for factor, want := range map[float64]Outcome{0.1: Pass, 1.1: Pass, 2: Pass, 10: Fail} {
		if c := mustCompare(t, erring(2e-4), erring(factor*2e-4), gate); c.Outcome != want || c.Rows[0].LessAccurate != (want == Fail) {
			t.Errorf("%g times the error: %+v", factor, c.Rows[0])
		}
	}
	if c := mustCompare(t, repeats(100), erring(1), gate); c.Outcome != Pass {
		t.Errorf("against a BASE with no error figure: %+v", c.Rows[0])
	}
}

func TestALoosenedCheckFailsUntilAccepted(t *testing.T) {
	checked := func(status result.Status, tolerance float64, precision ...string) files {
		return with(quiet("a", 100), func(r *result.Row) { r.Status, r.Tolerance, r.Precision = status, tolerance, precision })
	}
	const ok, sums, weights = result.OK, result.SixteenBitSums, result.EightBitWeights
	accepting := gate
	accepting.Accept = []result.Pattern{"demo/a"}
	for name, test := range map[string]struct {
		base, next files
		loosened   bool
	}{
		"a tolerance appears":      {checked(ok, 0), checked(ok, 0.01), true},
		"a tolerance grows":        {checked(ok, 0.01), checked(ok, 0.5), true},
		"a tolerance shrinks":      {checked(ok, 0.5), checked(ok, 0.01), false},
		"a word appears":           {checked(ok, 0), checked(ok, 0, sums), true},
		"a word is swapped":        {checked(ok, 0, sums), checked(ok, 0, weights), true},
		"a word goes":              {checked(ok, 0, sums, weights), checked(ok, 0, sums), false},
		"an unknown word":          {checked(ok, 0, sums), checked(ok, 0, sums, "4bit-sums"), true},
		"a word for a tolerance":   {checked(ok, 0.4), checked(ok, 0, sums), true},
		"a tolerance for a word":   {checked(ok, 0, sums), checked(ok, 0.01), true},
		"no change":                {checked(ok, 0.1, sums), checked(ok, 0.1, sums), false},
		"in one run of two":        {checked(ok, 0), append(checked(ok, 0), checked(ok, 0, sums)...), true},
		"to pass an imprecise row": {checked(result.Imprecise, 0), checked(ok, 0, sums), true},
		"to pass a wrong row":      {checked(result.Wrong, 0), checked(ok, 0.5), true},
		"an imprecise row mended":  {checked(result.Imprecise, 0, sums), checked(ok, 0, sums), false},
		"a row that never ran":     {checked(result.Skipped, 0), checked(ok, 0, sums), false},
	} {
		if c := mustCompare(t, test.base, test.next, gate); c.Rows[0].Loosened != test.loosened || (c.Outcome == Fail) != test.loosened {
			t.Errorf("%s: %s with %+v", name, c.Outcome, c.Rows[0])
		}
		if c := mustCompare(t, test.base, test.next, accepting); c.Outcome != Pass {
			t.Errorf("%s, accepted: %s", name, c.Outcome)
		}
	}
}

func TestAnImpreciseRowFailsWithItsTimeAndStaysOutOfTheGeomean(t *testing.T) {
	run := func(status result.Status) *result.File {
		f := one(quiet("a", 100), quiet("b", 50))[0]
		f.Results[1].Status, f.Results[1].Reason = status, "why"
		return f
	}
	base := one(quiet("a", 100), quiet("b", 100))
	c := mustCompare(t, base, files{run(result.Imprecise)}, gate)
	row := c.Rows[1]
	if row.Verdict != Imprecise || c.Outcome != Fail || row.Reason != "why" || math.Abs(row.NewNS-50) > 0.01 || row.Change != nil {
		t.Errorf("%s with %+v", c.Outcome, row)
	}
	if c.Matched != 1 || *c.GeomeanChange != 0 {
		t.Errorf("%g over %d rows", *c.GeomeanChange, c.Matched)
	}
	if row := mustCompare(t, base, files{run(result.Imprecise), run(result.Wrong)}, gate).Rows[1]; row.Verdict != Wrong {
		t.Errorf("beside a wrong run: %+v", row)
	}
}

func TestATimeFarBeyondTheFloorIsNeverFaster(t *testing.T) {
	taking := func(ns float64) files { return with(quiet("a", ns), func(r *result.Row) { r.FloorNS = 4180 }) }
	for ns, want := range map[float64]Verdict{4000: Faster, 1070: Failed, 5: Failed} {
		if row := mustCompare(t, taking(7000), taking(ns), gate).Rows[0]; row.Verdict != want || (row.Outcome == Fail) != (want == Failed) {
			t.Errorf("%g ns: %+v", ns, row)
		}
	}
	noisyFloor := taking(1070)
	noisyFloor[0].Results[0].LeastShareOfFloor = 0.2
	if row := mustCompare(t, taking(7000), noisyFloor, gate).Rows[0]; row.Verdict != Faster {
		t.Errorf("within the bound that its own run found: %+v", row)
	}
}

func TestRunsMadeForTheMeanAreJudgedOnIt(t *testing.T) {
	run := func(statistic string, fifth float64) files {
		samples := around(100, 0.002, 50)
		for i := 4; i < len(samples); i += 5 {
			samples[i] *= fifth
		}
		runs := with(quiet("a", 100), func(r *result.Row) { r.SamplesNS, r.MeanNS = samples, stats.Mean(samples) })
		runs[0].Settings.Statistic = statistic
		return runs
	}
	for statistic, want := range map[string]Verdict{result.Median: Same, result.Mean: Slower} {
		for _, runs := range []int{1, 3} {
			c := mustCompare(t, slices.Repeat(run(statistic, 1), runs), slices.Repeat(run(statistic, 4), runs), gate)
			if row := c.Rows[0]; row.Verdict != want || want == Slower && math.Abs(*row.Change-0.6) > 0.01 {
				t.Errorf("%d runs by the %s: %+v", runs, statistic, row)
			}
		}
	}
}

func TestTheSameRunAndALongGapGetNotices(t *testing.T) {
	at := func(day int, ns float64) files {
		runs := repeats(ns)
		runs[0].Started = time.Date(2026, 1, day, 0, 0, 0, 0, time.UTC)
		return runs
	}
	for want, sides := range map[string][2]files{
		"hold the same run": {at(1, 100), at(1, 100)}, "30 days older": {at(1, 100), at(31, 101)}, "30 days newer": {at(31, 100), at(1, 101)},
	} {
		if c := mustCompare(t, sides[0], sides[1], gate); len(c.Notices) != 1 || !hasNotice(c, want) {
			t.Errorf("got %q, want %s", c.Notices, want)
		}
	}
	if c := mustCompare(t, at(1, 100), at(3, 101), gate); len(c.Notices) > 0 {
		t.Errorf("got %q", c.Notices)
	}
}
