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

func TestALoosenedToleranceGetsANotice(t *testing.T) {
	tight := with(quiet("a", 100), func(r *result.Row) { r.Tolerance = 0.01 })
	looser := with(quiet("a", 100), func(r *result.Row) { r.Tolerance = 0.5 })
	if !hasNotice(mustCompare(t, repeats(100), tight, gate), "tolerance from 0 to 0.01") ||
		!hasNotice(mustCompare(t, tight, looser, gate), "tolerance from 0.01 to 0.5") || hasNotice(mustCompare(t, looser, tight, gate), "tolerance") {
		t.Error("the notices do not follow the tolerances")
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
