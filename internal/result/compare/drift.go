package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

const (
	// fewestNoisy is how many noisy rows it takes to estimate a run's drift.
	fewestNoisy = 3
	// beyondDrift is the ratio of times that no drift excuses.
	beyondDrift = 2.5
)

// timedRow is what the test for drift needs of a row, in log time.
type timedRow struct {
	pair
	verdict Verdict
	// noisy marks a row whose rounds alone give a margin wider than the threshold.
	noisy bool
	// The standard error is scaled so that shift / standardError is normal where the rounds are independent.
	shift, margin, standardError float64
	// inCase is the shift less the median shift of the case's other rows, which were timed in turns with it.
	inCase float64
}

// driftMargins finds a run that is too noisy as a whole, and returns a wider margin for each slower or faster row that
// drift explains. A t interval takes rounds to be independent. On a busy machine they are not, and the noisy rows then
// move further than their standard errors allow. Each margin is scaled by that excess, the Birge ratio, so a steady row
// among noisy ones keeps a narrow margin.
func driftMargins(pairs []pair, options Options, others otherRows) map[*result.Row]float64 {
	rows := timedRows(pairs, options, others)
	// Slower rows are no evidence of drift, so that a regression cannot excuse itself.
	noisy := slices.DeleteFunc(slices.Clone(rows), func(r timedRow) bool { return !r.noisy || r.verdict == Slower })
	if len(noisy) < fewestNoisy || 2*len(noisy) <= len(rows) {
		return nil
	}
	shift, count := func(r timedRow) float64 { return r.shift }, float64(len(noisy))
	if ratio := birgeRatio(noisy, shift); count*ratio*ratio <= (distuv.ChiSquared{K: count}).Quantile(Confidence) {
		return nil
	}
	// With drift shown, leaving out the rows that moved most would underestimate it.
	noisy = slices.DeleteFunc(slices.Clone(rows), func(r timedRow) bool { return !r.noisy })
	overall, inCase := birgeRatio(noisy, shift), birgeRatio(noisy, func(r timedRow) float64 { return r.inCase })
	margins := map[*result.Row]float64{}
	for _, r := range noisy {
		size := math.Abs(r.shift)
		standsOutInCase := r.inCase*r.shift > 0 && math.Abs(r.inCase) > inCase*r.margin
		if (r.verdict == Slower || r.verdict == Faster) && size < min(overall*r.margin, math.Log(beyondDrift)) && !standsOutInCase {
			margins[r.Row] = overall * r.margin
		}
	}
	return margins
}

// birgeRatio is the RMS of the rows' deviations in standard errors, and at least 1. Each deviation is clamped to its
// row's margin, so that one real change adds little.
func birgeRatio(rows []timedRow, deviation func(timedRow) float64) float64 {
	var squares []float64
	for _, r := range rows {
		z := min(math.Abs(deviation(r)), r.margin) / r.standardError
		squares = append(squares, z*z)
	}
	return max(1, math.Sqrt(stats.Mean(squares)))
}

func timedRows(pairs []pair, options Options, others otherRows) (rows []timedRow) {
	byCase := map[string][]int{}
	for _, p := range pairs {
		if !p.timedOnBoth(options.AllowMissing) {
			continue
		}
		e := p.evidence(others)
		r := timedRow{pair: p, shift: e.shift()}
		// Whole runs show their own drift, and so does a margin that comes from the differences between runs.
		if !e.onRuns && !e.tooShort() {
			r.margin = e.sampling(e.count(), e.rows)
			r.noisy = r.margin > max(math.Log1p(options.Threshold), e.betweenRuns(e.rows))
		}
		if r.noisy {
			r.verdict, _, _ = e.judge(options.Threshold)
			r.standardError = e.sampling(e.count(), 1) / normalQuantile(1)
		}
		name := result.Name(p.Workload, p.Case, "")
		byCase[name], rows = append(byCase[name], len(rows)), append(rows, r)
	}
	for _, members := range byCase {
		var shifts []float64
		for _, i := range members {
			shifts = append(shifts, rows[i].shift)
		}
		for at, i := range members {
			rows[i].inCase = rows[i].shift - medianOrZero(slices.Concat(shifts[:at], shifts[at+1:]))
		}
	}
	return rows
}
