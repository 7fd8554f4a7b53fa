package report

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// Runs is one result file, or several to show side by side. Only several need Implied.
type Runs struct {
	Files   []*result.File
	Implied result.Implied
}

// caseLines is one case, with a line for each variant.
type caseLines []result.Line

func (c caseLines) first() *result.Row { return c[0].Row() }

// byWorkload groups the rows of all the files by workload, then by case.
func (r Runs) byWorkload() (workloads [][]caseLines) {
	files := make([]*result.File, len(r.Files))
	for i, f := range r.Files {
		files[i] = withSpeedups(f)
	}
	for _, lines := range groupBy(result.Match(files, r.Implied), func(l result.Line) string { return l.Row().Workload }) {
		var cases []caseLines
		for _, lines := range groupBy(lines, func(l result.Line) string { return caseKey(*l.Row()) }) {
			cases = append(cases, lines)
		}
		workloads = append(workloads, cases)
	}
	return workloads
}

func caseKey(row result.Row) string { return fmt.Sprintf("%q %q", row.Workload, row.Params) }

// withSpeedups fills in the speedups of a file that has only the required fields, relative to each case's first row.
func withSpeedups(f *result.File) *result.File {
	if slices.ContainsFunc(f.Results, func(r result.Row) bool { return r.Speedup != 0 }) {
		return f
	}
	filled := *f
	filled.Results = slices.Clone(f.Results)
	baselines := map[string]result.Row{}
	for i, row := range filled.Results {
		baseline, seen := baselines[caseKey(row)]
		if !seen {
			baseline, baselines[caseKey(row)] = row, row
		}
		if baseline.Ranked() && row.Ranked() {
			filled.Results[i].Baseline = baseline.Variant
			filled.Results[i].Speedup = baseline.Time(f.Settings.Statistic) / row.Time(f.Settings.Statistic)
		}
	}
	return &filled
}

// names labels the files with the shortest path suffixes that tell them apart.
func (r Runs) names() []string {
	names := make([]string, len(r.Files))
	for depth, shortened := 1, true; shortened; depth++ {
		shortened = false
		for i, f := range r.Files {
			parts := strings.Split(filepath.ToSlash(strings.TrimSuffix(f.Path, ".json")), "/")
			names[i] = strings.Join(parts[max(len(parts)-depth, 0):], "/")
			shortened = shortened || depth < len(parts)
		}
		if len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(names) {
			break
		}
	}
	return names
}

func (r Runs) document() document {
	if len(r.Files) == 1 {
		return resultDocument(withSpeedups(r.Files[0]))
	}
	var d document
	names := r.names()
	for _, c := range slices.Concat(r.byWorkload()...) {
		d = append(d, r.sideBySide(c, names))
	}
	d = append(d, r.modelSections()...)
	for i, suffix := range r.suffixes() {
		d = append(d, choiceSections(r.Files[i], suffix)...)
	}
	for i, f := range r.Files {
		d = append(d, section{title: names[i], notes: footer(f)})
	}
	return d
}

// sideBySide is a case's times, with a column for each file.
func (r Runs) sideBySide(c caseLines, names []string) section {
	s := section{title: c.first().Workload + " " + c.first().Case, columns: []column{{"variant", false}}, keyColumns: 1}
	for _, name := range names {
		s.columns = append(s.columns, column{name, true})
	}
	var precisions []string
	for _, line := range c {
		cells := []string{line.Row().Variant}
		for i, row := range line {
			if row == nil {
				cells = append(cells, absent)
				continue
			}
			cells = append(cells, timeOrStatus(*row, r.Files[i].Settings.Statistic))
			if row.Reason != "" {
				s.notes = append(s.notes, fmt.Sprintf("%s in %s: %s", row.Variant, names[i], row.Reason))
			}
		}
		s.rows, precisions = append(s.rows, cells), append(precisions, precisionAcross(line, names))
	}
	return s.withPrecision(precisions)
}

// precisionAcross is a line's precision. Where the files disagree, it says which has what.
func precisionAcross(line result.Line, names []string) string {
	var stated []string
	for i, row := range line {
		if row != nil && len(row.Precision) > 0 {
			stated = append(stated, precisionText(row.Precision)+" in "+names[i])
		}
	}
	if slices.ContainsFunc(line, func(row *result.Row) bool { return row != nil && !slices.Equal(row.Precision, line.Row().Precision) }) {
		return strings.Join(stated, "; ")
	}
	return precisionText(line.Row().Precision)
}
