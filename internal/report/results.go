package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

const (
	notTimed   = "One checked pass of each variant, not timed."
	incomplete = "Incomplete: the run stopped early, and only finished rows are shown."
)

func caseColumns(roofline bound) []column {
	return []column{
		{"variant", false}, {"time", true}, {"error", true}, {"spread", true}, {"peak", true},
		{"speedup", true}, {roofline.Unit, true}, {roofline.Name, true}, {"check", false},
	}
}

// resultDocument has a table for each case, a summary of each sweep and model, and a footer on the method.
func resultDocument(f *result.File) document {
	if isModelSweep(f) {
		return sweepDocument(f)
	}
	return slices.Concat(rowSections(f), modelSections(f, ""), choiceSections(f, ""), document{{notes: footer(f)}})
}

func rowSections(f *result.File) (d document) {
	for _, workload := range groupBy(f.Results, func(r result.Row) string { return r.Workload }) {
		cases := groupBy(workload, caseKey)
		for _, rows := range cases {
			d = append(d, caseSection(rows, f))
		}
		if len(cases) > 1 && slices.ContainsFunc(workload, result.Row.Timed) {
			d = append(d, sweepSection(cases, f.Settings.Statistic))
		}
	}
	return d
}

// groupBy keeps the groups in the order that they first appear.
func groupBy[T any](rows []T, key func(T) string) [][]T {
	var groups [][]T
	index := map[string]int{}
	for _, row := range rows {
		k := key(row)
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], row)
	}
	return groups
}

func caseSection(rows []result.Row, f *result.File) section {
	roofline := rooflineOf(rows)
	s := section{title: fmt.Sprintf("%s %s on %s", rows[0].Workload, rows[0].Case, shortDevice(f.Device)), columns: caseColumns(roofline)}
	var precisions []string
	for _, row := range rows {
		if row.Status == result.Skipped {
			row.Precision = nil // nothing was checked under it
		}
		s.rows, precisions = append(s.rows, rowCells(row, f.Settings.Statistic, roofline)), append(precisions, precisionText(row.Precision))
		if details := rowDetails(row); len(details) > 0 {
			s.notes = append(s.notes, row.Variant+": "+strings.Join(details, "; "))
		}
	}
	if i := slices.IndexFunc(rows, result.Row.Timed); i >= 0 {
		s.notes = append(s.notes, boundNotes(rows[i])...)
	}
	// A kernel with memory of its own has a note that says why its cache was flushed.
	if slices.ContainsFunc(rows, func(r result.Row) bool { return r.CacheFlushed && r.SourceSHA256 == "" }) {
		s.notes = append(s.notes, "This case is too small to evict itself, so the cache was flushed before each sample.")
	}
	return s.withPrecisionAt(len(s.columns)-1, precisions)
}

func rowCells(row result.Row, statistic string, roofline bound) []string {
	name, time, spread, rate := row.Variant, absent, absent, absent
	if row.Route != "" {
		name += " (" + row.Route + ")"
	}
	if row.Timed() {
		time, rate = duration(row.Time(statistic)), roofline.rate(row, row.Time(statistic))
	}
	if len(row.SamplesNS) > 1 {
		spread = fmt.Sprintf("±%.1f%%", 100*stats.Spread(row.SamplesNS))
	}
	return []string{name, time, errorCell(row), spread, size(row.PeakBytes), speedup(row), rate, roofline.share(row), string(row.Status)}
}

// errorCell is the relative RMS error against the reference, or a quantiser's SQNR.
func errorCell(row result.Row) string {
	if rms, measured := row.Metrics[result.RelativeRMS]; measured {
		return relativeError(rms)
	}
	if sqnr, measured := row.Metrics[result.SQNR]; measured {
		return fmt.Sprintf("%.1fdB", sqnr)
	}
	return absent
}

func speedup(row result.Row) string {
	switch {
	case row.Speedup == 0:
		return absent
	case row.Baseline == row.Variant:
		return "baseline"
	}
	return fmt.Sprintf("%.2fx", row.Speedup)
}

func rowDetails(row result.Row) []string {
	details := []string{row.Reason}
	if row.LibraryVersion != "" && row.Status != result.Skipped {
		details = append(details, "version "+row.LibraryVersion)
	}
	if row.Status == result.OK || row.Status == result.Imprecise {
		details = append(details, row.Config)
	}
	details = append(details, sweepSummary(row))
	if row.PrepareNS > 0 {
		details = append(details, "prepared once in "+duration(row.PrepareNS))
	}
	return slices.DeleteFunc(append(details, row.Notes...), func(s string) bool { return s == "" })
}

func shortDevice(d result.Device) string {
	if d.Kind == result.CPU {
		return "the CPU"
	}
	return d.Name
}

func describeDevice(d result.Device) string {
	text := fmt.Sprintf("%s (%s:%d)", d.Name, d.Kind, d.Index)
	switch {
	case d.Kind == result.CPU:
		text = "CPU figures, which say nothing about a GPU: " + d.Name
		if d.Processors > 0 {
			text += ", " + plural(d.Processors, "core")
		}
	case d.Driver != "" || d.CUDAVersion != "":
		text += ", driver " + cmp.Or(d.Driver, "for CUDA "+d.CUDAVersion)
	}
	return text + "."
}

func footer(f *result.File) []string { return footerWith(f, describeMethod(f)) }

func footerWith(f *result.File, method string) []string {
	lines := []string{describeDevice(f.Device)}
	if f.Settings.Profile {
		lines = append(lines, notTimed)
	} else {
		lines = append(lines, method)
	}
	for _, key := range slices.Sorted(maps.Keys(f.Labels)) {
		lines = append(lines, fmt.Sprintf("Label %s=%s", key, f.Labels[key]))
	}
	for _, warning := range f.Warnings {
		lines = append(lines, "Warning: "+warning+".")
	}
	if !f.Complete {
		lines = append(lines, incomplete)
	}
	return lines
}

func describeMethod(f *result.File) string {
	method := describeTimes(f) + " Error is relative RMS against the reference, or SQNR. Spread is half the interquartile range." +
		" Floor is speed as a share of a kernel that only moves the bytes."
	if slices.ContainsFunc(f.Results, func(r result.Row) bool { return r.ComputeBoundNS > 0 }) {
		method += " Compute is the same for a kernel that only multiplies, and replaces it in a compute-bound case."
	}
	return method
}

func describeTimes(f *result.File) string {
	span := f.Settings.Timing + " time"
	if f.Settings.Timing == result.EndToEndTiming {
		span = "end-to-end time (allocate, clone, run, wait)"
	}
	samples := "its samples"
	if f.Settings.Runs != nil {
		samples = plural(*f.Settings.Runs, "sample")
	}
	if f.Settings.Rounds > 0 {
		samples += " in " + plural(f.Settings.Rounds, "interleaved round")
	}
	return fmt.Sprintf("Each time is the %s %s of %s, with a %s cache.",
		cmp.Or(f.Settings.Statistic, result.Median), span, samples, f.Settings.Cache)
}
