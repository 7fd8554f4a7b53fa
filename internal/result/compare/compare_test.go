package compare

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

type files = []*result.File

// gate knows one parameter that was added later, whose default is "plain".
var gate = Options{
	Threshold: DefaultThreshold, MemoryThreshold: DefaultMemoryThreshold,
	Implied: func(_, param, value string) bool { return param != "layout" || value == "plain" },
}

// around is rounds that lie evenly within a share of ns.
func around(ns, share float64, count int) (rounds []float64) {
	for i := range count {
		rounds = append(rounds, ns*(1+share*(2*(float64(i)+0.5)/float64(count)-1)))
	}
	return rounds
}

func quiet(variant string, ns float64) result.Row {
	return resulttest.Row(1000, variant, around(ns, 0.002, 10)...)
}

func one(rows ...result.Row) files { return files{resulttest.File(rows...)} }

func repeats(medians ...float64) (runs files) {
	for _, ns := range medians {
		runs = append(runs, resulttest.File(quiet("a", ns)))
	}
	return runs
}

func mustCompare(t *testing.T, base, next files, options Options) *Comparison {
	t.Helper()
	c, err := Files(base, next, options)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestVerdictsOnTimes(t *testing.T) {
	rounds := func(ns ...float64) files { return one(resulttest.Row(1000, "a", ns...)) }
	for name, test := range map[string]struct {
		base, next files
		want       Verdict
	}{
		"under the threshold":      {repeats(100), repeats(102.9), Same},
		"at the threshold":         {repeats(100), repeats(103), Same},
		"past the threshold":       {repeats(100), repeats(103.1), Slower},
		"faster":                   {repeats(100), repeats(90), Faster},
		"no variance":              {rounds(7, 7, 7, 7, 7), rounds(7, 7, 7, 7, 7), Same},
		"within the noise":         {rounds(around(100, 0.2, 10)...), rounds(around(105, 0.2, 10)...), Noisy},
		"a spike is no slowdown":   {repeats(100), rounds(append(around(100, 0.002, 8), 300, 900)...), Same},
		"a spike hides none":       {rounds(append(around(100, 0.002, 9), 900)...), repeats(105), Slower},
		"large, one round":         {rounds(100), rounds(200), Slower},
		"large, two wide rounds":   {rounds(90, 110), rounds(170, 230), Slower},
		"large, with a spike":      {rounds(99, 100, 101), rounds(130, 131, 900), Slower},
		"small, three calm rounds": {rounds(100, 100.1, 100.2), rounds(105, 105.1, 105.2), Slower},
		"runs that agree":          {repeats(100, 100.2, 99.9), repeats(105, 105.3, 104.8), Slower},
		"runs that wander":         {repeats(100, 108, 94), repeats(105, 112, 99), Noisy},
		"two runs that wander":     {repeats(96, 104), repeats(105), Noisy},
		"a folder against a file":  {repeats(100, 100.2, 99.9), repeats(105), Slower},
	} {
		if row := mustCompare(t, test.base, test.next, gate).Rows[0]; row.Verdict != test.want {
			t.Errorf("%s: got %+v, want %s", name, row, test.want)
		}
	}
}

// Both sides have a standard deviation of 0.01 x sqrt(2.5) in five values, so the standard error is 0.01.
// Student's t for 8 degrees of freedom is 2.306 at 0.025, and 3.355 at 0.005.
func TestTheIntervalIsCorrectedForTheNumberOfRows(t *testing.T) {
	for rows, want := range map[int]float64{1: 0.02306, 5: 0.03355} {
		f := resulttest.File()
		for size := range rows {
			f.Results = append(f.Results, resulttest.Row(size, "a", math.Exp(1), math.Exp(1.01), math.Exp(1.02), math.Exp(1.03), math.Exp(1.04)))
		}
		if got := math.Log1p(mustCompare(t, files{f}, files{f}, gate).Rows[0].Interval[1]); math.Abs(got-want) > 1e-5 {
			t.Errorf("%d rows: margin %g, want %g", rows, got, want)
		}
	}
}

func TestTheAdvisedRoundsSettleANoisyRow(t *testing.T) {
	with := func(count int) Row {
		f := one(resulttest.Row(1, "a", around(100, 0.1, count)...))
		return mustCompare(t, f, f, gate).Rows[0]
	}
	needs := with(10).NeedsRounds
	if with(needs).Verdict != Same || with(needs/2).Verdict != Noisy {
		t.Errorf("advised %d rounds, which give %s, and half of them %s", needs, with(needs).Verdict, with(needs/2).Verdict)
	}
}

func TestWhatFailsAndWhatWaivesIt(t *testing.T) {
	as := func(status result.Status) []result.Row {
		row := quiet("b", 100)
		row.Status, row.Reason, row.Timing = status, "why", result.Timing{}
		return []result.Row{row}
	}
	peak := func(bytes int64) []result.Row {
		row := quiet("b", 100)
		row.PeakBytes = bytes
		return []result.Row{row}
	}
	fine := peak(1000)
	for name, test := range map[string]struct {
		base, next []result.Row
		verdict    Verdict
		outcome    Outcome
	}{
		"wrong":           {fine, as(result.Wrong), Wrong, Fail},
		"still failed":    {as(result.Failed), as(result.Failed), Failed, Fail},
		"new and wrong":   {nil, as(result.Wrong), Wrong, Fail},
		"deleted":         {fine, nil, Missing, Fail},
		"newly skipped":   {fine, as(result.Skipped), Missing, Fail},
		"still skipped":   {as(result.Skipped), as(result.Skipped), Skipped, Pass},
		"new":             {nil, fine, New, Pass},
		"repaired":        {as(result.Wrong), fine, New, Pass},
		"1% more memory":  {fine, peak(1010), Same, Pass},
		"more memory":     {fine, peak(1011), Same, Fail},
		"no peak in BASE": {peak(0), fine, Same, Pass},
	} {
		base, next := one(append(test.base, quiet("a", 100))...), one(append(test.next, quiet("a", 100))...)
		if c := mustCompare(t, base, next, gate); c.Rows[1].Verdict != test.verdict || c.Outcome != test.outcome {
			t.Errorf("%s: %s with %+v", name, c.Outcome, c.Rows[1])
		}
		allowing, accepting, acceptingAnother := gate, gate, gate
		allowing.AllowMissing, accepting.Accept, acceptingAnother.Accept = true, []result.Pattern{"demo/b"}, []result.Pattern{"a"}
		passes := func(options Options) bool { return mustCompare(t, base, next, options).Outcome == Pass }
		if !passes(accepting) || passes(acceptingAnother) != (test.outcome == Pass) || passes(allowing) != (test.outcome == Pass || test.verdict == Missing) {
			t.Errorf("%s is waived by the wrong flags", name)
		}
	}
}

func TestOneBadRunInAFolderFails(t *testing.T) {
	wrong, gone := repeats(100, 100, 100), repeats(100, 100, 100)
	wrong[1].Results[0].Status, gone[1].Results = result.Wrong, nil
	for want, next := range map[Verdict]files{Wrong: wrong, Missing: gone} {
		if c := mustCompare(t, repeats(100, 100, 100), next, gate); c.Rows[0].Verdict != want || c.Outcome != Fail {
			t.Errorf("got %+v, want %s", c.Rows[0], want)
		}
	}
}

func TestTheGeometricMeanCoversMatchedRowsOnly(t *testing.T) {
	c := mustCompare(t, one(quiet("a", 100), quiet("b", 100), quiet("gone", 1e6)), one(quiet("new", 1), quiet("b", 400), quiet("a", 100)), gate)
	if c.Matched != 2 || math.Abs(*c.GeomeanChange-1) > 1e-9 {
		t.Errorf("%g over %d rows", *c.GeomeanChange, c.Matched)
	}
}

func TestAParameterAddedLaterStillMatches(t *testing.T) {
	with := func(param, value string, ns float64) result.Row {
		row := quiet("a", ns)
		row.Params[param], row.Case = value, row.Case+"/"+param+"="+value
		return row
	}
	for want, next := range map[string]files{
		"new same": one(with("layout", "odd", 900), with("layout", "plain", 100)),
		"slower":   one(with("unheard-of", "x", 200)),
	} {
		var got []string
		for _, row := range mustCompare(t, repeats(100), next, gate).Rows {
			got = append(got, string(row.Verdict))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	for _, next := range []files{one(with("layout", "odd", 100)), one(with("unheard-of", "x", 100), with("unheard-of", "y", 100))} {
		if _, err := Files(repeats(100), next, gate); err == nil {
			t.Errorf("guessed a match for %s", next[0].Results[0].Name())
		}
	}
}

func TestRefusalsAndNotices(t *testing.T) {
	lenient := gate
	lenient.AllowMismatch, lenient.AllowMissing = true, true
	for want, change := range map[string]func(*result.File){
		"the device model differs": func(f *result.File) { f.Device.Name = "Another GPU" },
		"the device kind differs":  func(f *result.File) { f.Device.Kind = result.CPU },
		"the timing mode differs":  func(f *result.File) { f.Settings.Timing = result.EndToEndTiming },
		"the cache mode differs":   func(f *result.File) { f.Settings.Cache = result.WarmCache },
		"incomplete":               func(f *result.File) { f.Complete = false },
		"no row in common":         func(f *result.File) { f.Results[0].Variant = "b" },
		"no times":                 func(f *result.File) { f.Results[0].Timing = result.Timing{} },
		"needs at least 5 rounds":  func(f *result.File) { f.Results[0].RoundsNS = around(100, 0.001, 4) },
	} {
		next := repeats(100)
		change(next[0])
		if _, err := Files(repeats(100), next, gate); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		c, err := Files(repeats(100), next, lenient)
		if mismatch := strings.HasSuffix(want, "differs"); mismatch != (err == nil) || mismatch && !strings.Contains(c.Notices[0], want) {
			t.Errorf("%s, with every allowance: %v", want, err)
		}
	}

	base, next := repeats(100), repeats(100)
	base[0].Device.Driver = "1"
	next[0].Started = base[0].Started.Add(time.Hour)
	next[0].Device.Driver, next[0].Device.Index, next[0].Device.UUID, next[0].Tool.Version = "2", 3, "other", "v2"
	if c := mustCompare(t, base, next, gate); c.Outcome != Pass || len(c.Notices) != 2 {
		t.Errorf("%s with %q", c.Outcome, c.Notices)
	}
}

func TestASlowerFloorExcusesNothing(t *testing.T) {
	base, next := repeats(100), repeats(110)
	base[0].Results[0].FloorNS, next[0].Results[0].FloorNS = 50, 55
	c := mustCompare(t, base, next, gate)
	if c.Outcome != Fail || !slices.ContainsFunc(c.Notices, func(n string) bool { return strings.Contains(n, "floor") }) {
		t.Errorf("%s with %q", c.Outcome, c.Notices)
	}
}

func TestRealChangesInOtherRowsHideNoSlowdown(t *testing.T) {
	for name, factor := range map[string]func(row int) float64{
		"all a little slower":  func(int) float64 { return 1.02 },
		"half a little slower": func(row int) float64 { return 1 + 0.025*float64(row%2) },
		"all slower":           func(int) float64 { return 1.05 },
		"all faster, unevenly": func(row int) float64 { return 1 - 0.01*float64(row) },
	} {
		base, next := resulttest.File(quiet("a", 100)), resulttest.File(quiet("a", 105))
		for row := range 60 {
			base.Results = append(base.Results, resulttest.Row(2000+row, "b", around(100, 0.002, 10)...))
			next.Results = append(next.Results, resulttest.Row(2000+row, "b", around(100*factor(row), 0.002, 10)...))
		}
		if c := mustCompare(t, files{base}, files{next}, gate); c.Rows[0].Verdict != Slower || len(c.With(Unsure)) > 0 {
			t.Errorf("%s: %+v, and %d noisy rows", name, c.Rows[0], len(c.With(Unsure)))
		}
	}
}
