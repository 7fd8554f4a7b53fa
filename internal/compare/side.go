package compare

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/stats"
)

// side is one row in each run of BASE, or of NEW. It holds nil for a run without the row.
type side []*result.Row

// with lists the runs in which the row has one of the statuses.
func (s side) with(statuses ...result.Status) side {
	return slices.DeleteFunc(slices.Clone(s), func(r *result.Row) bool { return r == nil || !slices.Contains(statuses, r.Status) })
}

func (s side) ok() side      { return s.with(result.OK) }
func (s side) broken() side  { return s.with(result.Wrong, result.Failed) }
func (s side) skipped() side { return s.with(result.Skipped) }
func (s side) ran() bool     { return len(s.ok())+len(s.broken()) > 0 }
func (s side) absent() bool  { return !s.ran() && len(s.skipped()) == 0 }

func (s side) medians() (ns []float64) {
	for _, row := range s.ok() {
		ns = append(ns, row.MedianNS)
	}
	return ns
}

func (s side) rounds() (ns []float64) {
	for _, row := range s.ok() {
		ns = append(ns, row.Rounds()...)
	}
	return ns
}

// medianNS is 0 for a side that has no time.
func (s side) medianNS() float64 { return medianOrZero(s.medians()) }

func (s side) floorNS() float64 {
	var ns []float64
	for _, row := range s.ok() {
		ns = append(ns, row.FloorNS)
	}
	return medianOrZero(ns)
}

func (s side) peakBytes() (peak int64) {
	for _, row := range s.ok() {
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
