package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
)

// Verdict is what became of a row.
type Verdict string

// The first four judge times. Missing covers a row that is newly skipped, and Skipped one that never ran.
const (
	Slower    Verdict = "slower"
	Faster    Verdict = "faster"
	Same      Verdict = "same"
	Noisy     Verdict = "noisy"
	Imprecise Verdict = Verdict(result.Imprecise)
	Wrong     Verdict = Verdict(result.Wrong)
	Failed    Verdict = Verdict(result.Failed)
	Missing   Verdict = "missing"
	New       Verdict = "new"
	Skipped   Verdict = "skipped"
)

// The values of Row.JudgedOn.
const (
	OnRounds = "rounds"
	OnRuns   = "runs"
)

// Row is the judgement of one variant on one case. Changes are fractions of BASE: 0.05 is 5% slower.
type Row struct {
	Workload string            `json:"workload"`
	Case     string            `json:"case"`
	Params   map[string]string `json:"params"`
	Variant  string            `json:"variant"`
	Verdict  Verdict           `json:"verdict"`
	Outcome  Outcome           `json:"outcome"`
	Reason   string            `json:"reason,omitempty"`

	BaseNS   float64   `json:"base_ns,omitempty"`
	NewNS    float64   `json:"new_ns,omitempty"`
	Change   *float64  `json:"change,omitempty"`
	Interval []float64 `json:"interval,omitempty"`
	// JudgedOn says whether Count is of rounds or of runs. Count is that of the side with fewer.
	JudgedOn string `json:"judged_on,omitempty"`
	Count    int    `json:"count,omitempty"`
	// A noisy row has one of these: the rounds or runs per side that would settle it.
	NeedsRounds int `json:"needs_rounds,omitempty"`
	NeedsRuns   int `json:"needs_runs,omitempty"`

	BasePeakBytes int64 `json:"base_peak_bytes,omitempty"`
	NewPeakBytes  int64 `json:"new_peak_bytes,omitempty"`
	MoreMemory    bool  `json:"more_memory,omitempty"`

	// The errors are relative RMS: BASE's largest, and NEW's smallest.
	BaseError    *float64 `json:"base_error,omitempty"`
	NewError     *float64 `json:"new_error,omitempty"`
	LessAccurate bool     `json:"less_accurate,omitempty"`

	// Each side's loosest check. Loosened means that NEW adds a word of precision, or has a larger tolerance.
	BasePrecision []string `json:"base_precision,omitempty"`
	NewPrecision  []string `json:"new_precision,omitempty"`
	BaseTolerance float64  `json:"base_tolerance,omitempty"`
	NewTolerance  float64  `json:"new_tolerance,omitempty"`
	Loosened      bool     `json:"loosened,omitempty"`

	// LaunchChanges is set only in a slower row.
	LaunchChanges []LaunchChange `json:"launch_changes,omitempty"`

	tooShort bool
}

// Name is the row's workload/case/variant, which --accept matches.
func (r Row) Name() string { return result.Name(r.Workload, r.Case, r.Variant) }

// AddedPrecision lists the words that only NEW has.
func (r Row) AddedPrecision() []string {
	return slices.DeleteFunc(slices.Clone(r.NewPrecision), func(word string) bool { return slices.Contains(r.BasePrecision, word) })
}

// pair is a row on both sides.
type pair struct {
	*result.Row
	base, next side
	statistic  string
}

// patchy reports whether every run of BASE has the row, and only some of NEW.
func (p pair) patchy() bool { return len(p.base.ok()) == len(p.base) && len(p.next.ok()) < len(p.next) }

func (p pair) timedOnBoth(allowMissing bool) bool {
	return len(p.base.ok()) > 0 && len(p.next.ok()) > 0 && len(p.next.broken()) == 0 && (allowMissing || !p.patchy())
}

// otherRows holds the statistics, over all rows timed on both sides, that each row's verdict depends on.
type otherRows struct {
	rows    int
	scatter float64
	// drift holds the margins from driftMargins.
	drift map[*result.Row]float64
}

func (p pair) judge(options Options, others otherRows) Row {
	row := Row{
		Workload: p.Workload, Case: p.Case, Params: p.Params, Variant: p.Variant,
		BaseNS: p.base.timeNS(p.statistic), NewNS: p.next.timeNS(p.statistic), BasePeakBytes: p.base.peakBytes(), NewPeakBytes: p.next.peakBytes(),
	}
	if p.timedOnBoth(options.AllowMissing) {
		row.judgeTimes(p.evidence(others), options.Threshold)
		row.MoreMemory = row.BasePeakBytes > 0 && float64(row.NewPeakBytes)/float64(row.BasePeakBytes) > 1+options.MemoryThreshold+rounding
		row.judgeAccuracy(p.base.relativeErrors(), p.next.relativeErrors())
	} else {
		row.Verdict, row.Reason = p.judgeStatus()
	}
	row.BasePrecision, row.BaseTolerance = p.base.loosest()
	row.NewPrecision, row.NewTolerance = p.next.loosest()
	row.Loosened = p.base.ran() && (len(row.AddedPrecision()) > 0 || row.NewTolerance > row.BaseTolerance)
	if row.Verdict == Slower {
		row.LaunchChanges = launchChanges(p.base.usualLaunches(), p.next.usualLaunches())
	}
	switch v := row.Verdict; {
	case v == Slower || v == Imprecise || v == Wrong || v == Failed || v == Missing || row.MoreMemory || row.LessAccurate || row.Loosened:
		row.Outcome = Fail
	case v == Noisy:
		row.Outcome = Unsure
	default:
		row.Outcome = Pass
	}
	if row.Outcome != Pass && result.AnyMatches(options.Accept, row.Name()) || row.Verdict == Missing && options.AllowMissing && !row.Loosened {
		row.Outcome = Waived
	}
	return row
}

// judgeStatus is the verdict on a row that has no two times to compare.
func (p pair) judgeStatus() (verdict Verdict, reason string) {
	switch broken, skipped := p.next.broken(), p.next.skipped(); {
	case len(broken) > 0:
		// An imprecise run must not hide one that is wrong or failed.
		worst := append(broken.with(result.Wrong, result.Failed), broken[0])[0]
		return Verdict(worst.Status), worst.Reason
	case p.next.absent():
		return Missing, "it is not in NEW"
	case len(skipped) > 0 && p.base.ran():
		return Missing, "it is newly skipped: " + skipped[0].Reason
	case p.patchy():
		return Missing, fmt.Sprintf("it is in only %d of NEW's %d runs", len(p.next.ok()), len(p.next))
	case !p.next.ran():
		return Skipped, skipped[0].Reason
	case !p.base.absent():
		return New, fmt.Sprintf("its status in BASE is %s", result.Line(p.base).Row().Status)
	}
	return New, ""
}

// evidence is each run's median or mean where both sides have enough runs, and otherwise all their rounds.
func (p pair) evidence(others otherRows) evidence {
	base, next := newSample(p.base.times(p.statistic), p.statistic), newSample(p.next.times(p.statistic), p.statistic)
	e := evidence{base: base, next: next, rows: others.rows}
	e.onRuns = e.count() >= FewestRuns
	if !e.onRuns {
		e.scatter = others.scatter
		if margin, drifted := others.drift[p.Row]; drifted {
			e.scatter, e.drifted = margin/normalQuantile(e.rows), true
		}
		e.unseen = max(math.Log1p(unseenShare), base.max()-base.min(), next.max()-next.min())
		e.base, e.next = newSample(p.base.rounds(p.statistic), p.statistic), newSample(p.next.rounds(p.statistic), p.statistic)
	}
	return e
}

// errorFactor is the growth in error that fails a row. One extra rounding, or another reduction order, stays
// well under it. Accumulating in 16 bits does not.
const errorFactor = 3

func (r *Row) judgeAccuracy(base, next []float64) {
	if len(base) > 0 && len(next) > 0 {
		r.BaseError, r.NewError = new(slices.Max(base)), new(slices.Min(next))
		r.LessAccurate = *r.NewError > errorFactor**r.BaseError
	}
}

func (r *Row) judgeTimes(e evidence, threshold float64) {
	r.BaseNS, r.NewNS, r.Change = math.Exp(e.base.centre()), math.Exp(e.next.centre()), new(math.Expm1(e.shift()))
	r.JudgedOn, r.Count, r.tooShort = OnRounds, e.count(), e.tooShort()
	if e.onRuns {
		r.JudgedOn = OnRuns
	}
	var low, high float64
	r.Verdict, low, high = e.judge(threshold)
	if !math.IsInf(math.Expm1(high), 0) {
		r.Interval = []float64{math.Expm1(low), math.Expm1(high)}
	}
	if r.Verdict == Noisy {
		r.NeedsRounds, r.NeedsRuns = e.needs(threshold)
	}
	if e.drifted {
		r.Reason = "the run is too noisy as a whole, and the other rows' drift explains this change"
	}
}
