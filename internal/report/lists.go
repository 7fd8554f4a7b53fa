package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// mostFaultsShown keeps one kernel that is wrong on hundreds of cases from burying the table.
const mostFaultsShown = 10

// Verification renders a run of `verify`: counts for each variant, then the rows that fail it.
func Verification(w io.Writer, f *result.File) error {
	s := section{columns: []column{{"workload", false}, {"variant", false}}, keyColumns: 2}
	anyImprecise := slices.ContainsFunc(f.Results, func(r result.Row) bool { return r.Status == result.Imprecise })
	statuses := slices.DeleteFunc(slices.Clone(result.Statuses), func(s result.Status) bool { return s == result.Imprecise && !anyImprecise })
	for _, status := range statuses {
		s.columns = append(s.columns, column{string(status), true})
	}
	var precisions []string
	for _, rows := range groupBy(f.Results, func(r result.Row) string { return r.Workload + " " + r.Variant }) {
		counts := map[result.Status]int{}
		var words []string
		for _, row := range rows {
			counts[row.Status]++
			words = append(words, row.Precision...)
			// Imprecise cases have their own allowance, so that they cannot bury a wrong one.
			broken := counts[result.Wrong] + counts[result.Failed]
			if row.Status == result.Imprecise {
				broken = counts[result.Imprecise]
			}
			if row.Broken() && broken == mostFaultsShown+1 {
				s.notes = appendNew(s.notes, fmt.Sprintf("%s %s has more such cases.", row.Workload, row.Variant))
			} else if row.Broken() && broken <= mostFaultsShown {
				s.notes = append(s.notes, fmt.Sprintf("%s %s: %s is %s: %s", row.Workload, row.Case, row.Variant, row.Status, row.Reason))
			} else if row.Status == result.Skipped && counts[row.Status] == 1 {
				s.notes = append(s.notes, fmt.Sprintf("%s %s skips: %s", row.Workload, row.Variant, row.Reason))
			}
		}
		if rows[0].SourceSHA256 != "" {
			ran := len(rows) - counts[result.Skipped]
			s.notes = append(s.notes, fmt.Sprintf("%s %s ran %s: the edge cases that it takes, and others found within what it requires.",
				rows[0].Workload, rows[0].Variant, plural(ran, "case")))
		}
		if bits := describeBits(rows); bits != "" {
			s.notes = append(s.notes, fmt.Sprintf("%s %s is %s.", rows[0].Workload, rows[0].Variant, bits))
		}
		cells := []string{rows[0].Workload, rows[0].Variant}
		for _, status := range statuses {
			cells = append(cells, strconv.Itoa(counts[status]))
		}
		slices.Sort(words)
		s.rows, precisions = append(s.rows, cells), append(precisions, precisionText(slices.Compact(words)))
	}
	closing := fmt.Sprintf("Cases checked on %s.", shortDevice(f.Device))
	if !f.Complete {
		closing += " Incomplete: the run stopped early."
	}
	return document{s.withPrecision(precisions), {notes: []string{closing}}}.writeText(w)
}

// describeBits says what a variant's cases showed of its determinism and batch invariance. One case that lacks either decides.
func describeBits(rows []result.Row) string {
	var found []string
	for name, of := range map[string]func(result.Row) *bool{
		"deterministic":   func(r result.Row) *bool { return r.Deterministic },
		"batch-invariant": func(r result.Row) *bool { return r.BatchInvariant },
	} {
		if slices.ContainsFunc(rows, func(r result.Row) bool { return of(r) != nil && !*of(r) }) {
			found = append(found, "not "+name)
		} else if slices.ContainsFunc(rows, func(r result.Row) bool { return of(r) != nil }) {
			found = append(found, name)
		}
	}
	slices.Sort(found)
	return strings.Join(found, " and ")
}

// Devices renders a line for each device.
func Devices(w io.Writer, devices []result.Device) error {
	s := section{columns: []column{{"device", false}, {"name", false}, {"memory", true}, {"L2", true}, {"details", false}}}
	for _, d := range devices {
		name, details := d.Kind, plural(d.Processors, "core")
		if d.Kind == result.CUDA {
			name, details = fmt.Sprintf("cuda:%d", d.Index), fmt.Sprintf("%d SMs, compute %s", d.Processors, d.Capability)
		}
		s.rows = append(s.rows, []string{name, d.Name, size(d.MemoryBytes), size(d.CacheBytes), details})
	}
	return document{s}.writeText(w)
}

// Workload is a workload as `list` shows it. Its first variant is the baseline.
type Workload struct {
	Name, Summary   string
	Variants, Peers []Variant
}

// Variant is a line of `list`.
type Variant struct {
	Name, Summary string
	OnlyWhenNamed bool
}

// Workloads renders each workload's variants.
func Workloads(w io.Writer, workloads []Workload) error {
	var d document
	for _, workload := range workloads {
		s := section{title: workload.Name + ": " + workload.Summary, columns: []column{{"variant", false}, {"method", false}}}
		for _, v := range workload.Variants {
			s.rows = append(s.rows, []string{v.Name, v.Summary})
			if v.OnlyWhenNamed {
				s.notes = append(s.notes, v.Name+" runs only when named with --variant.")
			}
		}
		for _, peer := range workload.Peers {
			s.rows = append(s.rows, []string{"--peer " + peer.Name, peer.Summary})
		}
		s.notes = append(s.notes, workload.Variants[0].Name+" is the baseline.")
		d = append(d, s)
	}
	return d.writeText(w)
}
