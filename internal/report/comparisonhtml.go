package report

import (
	"cmp"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result/compare"
)

// widestReach is the largest change that the axis holds, so that one large change does not flatten the rest.
const widestReach = 0.2

// comparisonPage is what comparison.html shows.
type comparisonPage struct {
	Title                  string
	Outcome                compare.Outcome
	Tally, Footer, Notices []string
	// The axis runs from -Reach to +Reach. The band within the threshold is a part of its width.
	Reach, BandFrom, BandWidth string
	Rows                       []changeView
}

// changeView is a judged row. Positions are percentages of the width of the axis.
type changeView struct {
	Case, Variant, Base, New, Change, Interval, Verdict, Details string
	Precision                                                    []string
	Outcome                                                      compare.Outcome
	Faster, OffAxis                                              bool
	At, From, To                                                 string
	Launches                                                     []changedLaunch
}

func writeComparisonHTML(w io.Writer, c *compare.Comparison) error {
	axis := newChangeAxis(c)
	p := comparisonPage{
		Title: headline(c), Outcome: c.Outcome, Tally: tally(c), Footer: comparisonFooter(c), Notices: c.Notices,
		Reach: Percent(axis.reach), BandFrom: position(axis.across(-c.Threshold)), BandWidth: position(min(c.Threshold/axis.reach, 1)),
	}
	for _, row := range worstFirst(c.Rows) {
		p.Rows = append(p.Rows, newChangeView(row, axis))
	}
	return writePage(w, "comparison.html", p)
}

func newChangeView(row compare.Row, axis changeAxis) changeView {
	cells := byHeader(judgementColumns, judgementCells(row))
	v := changeView{
		Case: row.Workload + " " + strings.ReplaceAll(row.Case, "/", " "), Variant: cells["variant"], Verdict: cells["verdict"],
		Base: cells["base"], New: cells["new"], Change: cells["change"], Interval: cells["interval"],
		Precision: row.NewPrecision,
		Details:   judgementDetails(row), Outcome: row.Outcome, Faster: row.Verdict == compare.Faster, Launches: changedLaunches(row),
	}
	if row.Change != nil {
		v.At, v.OffAxis = position(axis.across(*row.Change)), math.Abs(*row.Change) > axis.reach
	}
	if row.Interval != nil {
		v.From, v.To = position(axis.across(row.Interval[0])), position(axis.across(row.Interval[1]))
	}
	return v
}

// worstFirst orders the rows by outcome, then by change in time. A row with no measured change comes
// last if it passes, and otherwise before any slowdown.
func worstFirst(rows []compare.Row) []compare.Row {
	gravity := func(r compare.Row) int {
		return slices.Index([]compare.Outcome{compare.Pass, compare.Waived, compare.Unsure, compare.Fail}, r.Outcome)
	}
	change := func(r compare.Row) float64 {
		switch {
		case r.Change != nil:
			return *r.Change
		case r.Outcome == compare.Pass:
			return math.Inf(-1)
		}
		return math.Inf(1)
	}
	return slices.SortedStableFunc(slices.Values(rows), func(a, b compare.Row) int {
		return cmp.Or(cmp.Compare(gravity(b), gravity(a)), cmp.Compare(change(b), change(a)))
	})
}

// changeAxis runs from -reach to +reach.
type changeAxis struct{ reach float64 }

func newChangeAxis(c *compare.Comparison) changeAxis {
	widest := max(1.5*c.Threshold, 0.01)
	for _, row := range c.Rows {
		if row.Change != nil {
			widest = max(widest, math.Abs(*row.Change))
		}
		for _, end := range row.Interval {
			widest = max(widest, math.Abs(end))
		}
	}
	return changeAxis{min(roundUp(widest), widestReach)}
}

func (a changeAxis) across(change float64) float64 { return min(max(0.5+change/a.reach/2, 0), 1) }
