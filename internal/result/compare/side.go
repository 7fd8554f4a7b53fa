package compare

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// side is one row in each run of BASE, or of NEW. It holds nil for a run without the row.
type side []*result.Row

// with lists the runs in which the row has one of the statuses.
func (s side) with(statuses ...result.Status) side {
	return slices.DeleteFunc(slices.Clone(s), func(r *result.Row) bool { return r == nil || !slices.Contains(statuses, r.Status) })
}

func (s side) ok() side      { return s.with(result.OK) }
func (s side) broken() side  { return s.with(result.Imprecise, result.Wrong, result.Failed) }
func (s side) skipped() side { return s.with(result.Skipped) }
func (s side) ran() bool     { return len(s.ok())+len(s.broken()) > 0 }
func (s side) absent() bool  { return !s.ran() && len(s.skipped()) == 0 }

// times has each run's median or mean.
func (s side) times(statistic string) (ns []float64) {
	for _, row := range s.ok() {
		ns = append(ns, row.Time(statistic))
	}
	return ns
}

// rounds has the median or the mean of each round of each run.
func (s side) rounds(statistic string) (ns []float64) {
	for _, row := range s.ok() {
		if statistic == result.Mean {
			ns = append(ns, row.RoundMeans()...)
		} else {
			ns = append(ns, row.Rounds()...)
		}
	}
	return ns
}

// timeNS is only for display, so it covers imprecise runs too. It is 0 for a side that has no time.
func (s side) timeNS(statistic string) float64 {
	var ns []float64
	for _, row := range s.with(result.OK, result.Imprecise) {
		if row.Timed() {
			ns = append(ns, row.Time(statistic))
		}
	}
	return medianOrZero(ns)
}

// relativeErrors lists the relative RMS error of each run that recorded one.
func (s side) relativeErrors() (all []float64) {
	for _, row := range s.ok() {
		if rms, measured := row.Metrics[result.RelativeRMS]; measured {
			all = append(all, rms)
		}
	}
	return all
}

// loosest is every word of precision, and the largest tolerance, that any run was checked under.
func (s side) loosest() (precision []string, tolerance float64) {
	for _, row := range slices.Concat(s.ok(), s.broken()) {
		precision, tolerance = append(precision, row.Precision...), max(tolerance, row.Tolerance)
	}
	slices.Sort(precision)
	return slices.Compact(precision), tolerance
}

// withoutImpossibleTimes marks a row as failed if its time is impossibly far below the floor. A file from an older
// release, or from a script, may have such a row as ok.
func (s side) withoutImpossibleTimes(files []*result.File) side {
	s = slices.Clone(s)
	for i, row := range s {
		if row == nil || row.Status != result.OK {
			continue
		}
		if reason := row.WhyImpossible(files[i].Settings, files[i].Device); reason != "" {
			failed := *row
			failed.Status, failed.Reason = result.Failed, reason
			s[i] = &failed
		}
	}
	return s
}

func (s side) floorNS() float64 {
	var ns []float64
	for _, row := range s.ok() {
		ns = append(ns, row.FloorNS)
	}
	return medianOrZero(ns)
}

func (s side) peakBytes() (peak int64) {
	for _, row := range s.with(result.OK, result.Imprecise) {
		peak = max(peak, row.PeakBytes)
	}
	return peak
}

func medianOrZero(ns []float64) float64 {
	if len(ns) == 0 {
		return 0
	}
	return stats.Median(ns)
}
