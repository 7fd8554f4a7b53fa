package report

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/result"
)

// bound is one side of the roofline, memory or compute, and the rate that goes with it.
type bound struct {
	Name, Unit string
	dashes     string
	ns         func(result.Row) float64
	rate       func(row result.Row, ns float64) string
}

var (
	floorBound = bound{
		"floor", "GB/s", "dashed", func(r result.Row) float64 { return r.FloorNS },
		func(r result.Row, ns float64) string { return bandwidth(r.BytesMoved, ns) },
	}
	computeBound = bound{
		"compute", "TFLOP/s", "dashed dotted", func(r result.Row) float64 { return r.ComputeBoundNS },
		func(r result.Row, ns float64) string { return teraflops(r.Operations, ns) },
	}
)

// rooflineOf is the larger of a case's two bounds, read from its first timed row.
func rooflineOf(rows []result.Row) bound {
	for _, row := range rows {
		if row.Timed() && row.IsComputeBound() {
			return computeBound
		}
		if row.Timed() {
			break
		}
	}
	return floorBound
}

func (b bound) share(row result.Row) string {
	if !row.Timed() || b.ns(row) == 0 {
		return absent
	}
	return fmt.Sprintf("%.1f%%", 100*b.ns(row)/row.MedianNS)
}

func (b bound) describe(row result.Row) string {
	return fmt.Sprintf("%s: %s, %s %s", b.Name, duration(b.ns(row)), b.rate(row, b.ns(row)), b.Unit)
}

// boundNotes gives the bounds that a timed row has.
func boundNotes(row result.Row) (notes []string) {
	if row.FloorNS > 0 {
		notes = append(notes, floorBound.describe(row))
		if row.FloorConfig != "" {
			notes[0] += " (" + row.FloorConfig + ")"
		}
	}
	switch {
	case row.IsComputeBound():
		notes = append(notes, computeBound.describe(row)+"; the case is compute bound")
	case row.ComputeBoundNS > 0:
		notes = append(notes, computeBound.describe(row)+"; the case is memory bound")
	}
	return notes
}
