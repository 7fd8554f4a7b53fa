package report

import (
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

var precisionColumn = column{"precision", false}

// precisionText spells the words as --precision takes them. It is empty for the strict default.
func precisionText(words []string) string { return strings.Join(words, ",") }

// withPrecision appends a column with a cell for each row, unless all are empty.
func (s section) withPrecision(cells []string) section {
	return s.withPrecisionAt(len(s.columns), cells)
}

func (s section) withPrecisionAt(at int, cells []string) section {
	if strings.Join(cells, "") == "" {
		return s
	}
	s.columns, s.rows = slices.Insert(slices.Clone(s.columns), at, precisionColumn), slices.Clone(s.rows)
	for i, cell := range cells {
		s.rows[i] = slices.Insert(slices.Clone(s.rows[i]), at, cell)
	}
	return s
}

// withPrecisionFitted moves the precision column into the notes, where a table that cannot be split has no room for it.
func (s section) withPrecisionFitted() section {
	at := slices.Index(s.columns, precisionColumn)
	if at < 0 || s.keyColumns > 0 || s.widthOf(len(s.columns))-len(s.columns) <= TextWidth {
		return s
	}
	var notes []string
	for _, cells := range s.rows {
		if cells[at] != "" {
			notes = append(notes, cells[0]+": precision "+cells[at])
		}
	}
	s.notes = append(notes, s.notes...)
	return s.without(at, at+1)
}

// hasTime reports whether a row's time is shown. An imprecise row's is, though it is not ranked.
func hasTime(row *result.Row) bool {
	return row != nil && row.Timed() && (row.Status == result.OK || row.Status == result.Imprecise)
}

// timeOrStatus is a row's cell in a table that has no column for its status.
func timeOrStatus(row result.Row, statistic string) string {
	switch {
	case row.Ranked():
		return duration(row.Time(statistic))
	case hasTime(&row):
		return string(row.Status) + " " + duration(row.Time(statistic))
	}
	return string(row.Status)
}
