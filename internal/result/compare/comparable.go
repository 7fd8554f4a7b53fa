package compare

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/fp4bench/fp4bench/internal/result"
)

// trait is a property that all compared runs should share. An empty value is unknown.
type trait struct {
	name string
	// A difference in a decisive trait makes times incomparable.
	decisive bool
	of       func(*result.File) string
}

var traits = []trait{
	{"device kind", true, func(f *result.File) string {
		if f.Device.Kind == result.CPU {
			return "CPU"
		}
		return "GPU (" + f.Device.Kind + ")"
	}},
	{"device model", true, func(f *result.File) string { return f.Device.Name }},
	{"timing mode", true, func(f *result.File) string { return f.Settings.Timing }},
	{"cache mode", true, func(f *result.File) string { return f.Settings.Cache }},
	{"number of cores or SMs", false, func(f *result.File) string {
		if f.Device.Processors == 0 {
			return ""
		}
		return strconv.Itoa(f.Device.Processors)
	}},
	{"driver", false, func(f *result.File) string { return f.Device.Driver }},
	{"driver's CUDA version", false, func(f *result.File) string { return f.Device.CUDAVersion }},
	{"tool version", false, func(f *result.File) string { return f.Tool.Version }},
	{"driver binding", false, func(f *result.File) string { return f.Tool.Binding }},
	{"statistic", false, func(f *result.File) string { return f.Settings.Statistic }},
	{"seed", false, func(f *result.File) string { return strconv.FormatUint(f.Settings.Seed, 10) }},
}

// checkComparable refuses files that cannot be evidence, and notes lesser differences between them.
func checkComparable(base, next []*result.File, options Options) (notices []string, err error) {
	var files []*result.File
	for _, run := range slices.Concat(base, next) {
		if err := run.CheckWhole(); err != nil && !options.OneShard {
			return nil, err
		}
		files = append(files, run.Parts()...)
	}
	for _, f := range files {
		if err := checkFinished(f); err != nil {
			return nil, err
		}
	}
	for _, t := range traits {
		difference := t.difference(files)
		switch {
		case difference == "":
		case t.decisive && !options.AllowMismatch:
			return nil, fmt.Errorf("%s\nrun both sides alike, or pass --allow-mismatch", difference)
		default:
			notices = append(notices, difference)
		}
	}
	return slices.Concat(notices, sameRuns(base, next), otherCards(base, next), ageGap(base, next), warnings("BASE", base), warnings("NEW", next)), nil
}

// checkDefinition refuses a custom workload's row whose file has changed, as its runs may have solved different problems.
func checkDefinition(line result.Line, accept []result.Pattern) error {
	last := line.Row()
	changed := func(r *result.Row) bool { return r != nil && r.DefinitionSHA256 != last.DefinitionSHA256 }
	if !slices.ContainsFunc(line, changed) || result.AnyMatches(accept, last.Name()) {
		return nil
	}
	return fmt.Errorf("the definition of %s has changed, so %s cannot be compared\nrun both sides with one definition, or pass --accept %[1]s",
		last.Workload, last.Name())
}

// sameRuns finds a run that is on both sides, under whatever name. No two real runs have the same samples.
func sameRuns(base, next []*result.File) []string {
	for _, b := range base {
		for _, n := range next {
			if len(b.Results) > 0 && b.Started.Equal(n.Started) && reflect.DeepEqual(b.Results, n.Results) {
				return []string{fmt.Sprintf("BASE and NEW hold the same run (%s and %s), so nothing can differ there", b.Path, n.Path)}
			}
		}
	}
	return nil
}

// otherCards counts the rows of sharded runs that NEW timed on a card that BASE did not.
func otherCards(base, next []*result.File) []string {
	if !slices.ContainsFunc(slices.Concat(base, next), func(f *result.File) bool { return f.Joined != nil }) {
		return nil
	}
	before, moved := cardsByRow(base), 0
	for name, cards := range cardsByRow(next) {
		if len(before[name]) > 0 && slices.ContainsFunc(cards, func(card string) bool { return !slices.Contains(before[name], card) }) {
			moved++
		}
	}
	if moved == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%d of the rows ran on another card in NEW than in BASE, and cards of one model differ: `gate --shard` keeps a row on one", moved)}
}

func cardsByRow(runs []*result.File) map[string][]string {
	cards := map[string][]string{}
	for _, run := range runs {
		for _, f := range run.Parts() {
			for _, row := range f.Results {
				if f.Device.UUID != "" && row.Timed() {
					cards[row.Name()] = append(cards[row.Name()], f.Device.UUID)
				}
			}
		}
	}
	return cards
}

// longGap is the difference in age that gets a notice. A nightly baseline is younger, even after a weekend.
const longGap = 7 * 24 * time.Hour

func ageGap(base, next []*result.File) []string {
	latest := func(files []*result.File) time.Time {
		return slices.MaxFunc(files, func(a, b *result.File) int { return a.Started.Compare(b.Started) }).Started
	}
	before, after := latest(base), latest(next)
	gap := after.Sub(before)
	days := gap.Abs() / (24 * time.Hour)
	switch {
	case before.IsZero() || after.IsZero() || gap.Abs() <= longGap:
		return nil
	case gap > 0:
		return []string{fmt.Sprintf("BASE is %d days older than NEW, so the machine may have changed too", days)}
	}
	return []string{fmt.Sprintf("BASE is %d days newer than NEW: check that the two are not swapped", days)}
}

func checkFinished(f *result.File) error {
	if !f.Complete {
		return fmt.Errorf(`%s is incomplete, as it lacks "complete": true: run the benchmark to its end`, f.Path)
	}
	for _, row := range f.Results {
		if row.Status == result.OK && !row.Timed() {
			return fmt.Errorf("%s: %s has no times: run it again without --profile", f.Path, row.Name())
		}
	}
	return nil
}

// difference names the first two files that disagree. It is empty if none do.
func (t trait) difference(files []*result.File) string {
	known := slices.DeleteFunc(slices.Clone(files), func(f *result.File) bool { return t.of(f) == "" })
	for _, f := range known {
		if first := known[0]; t.of(f) != t.of(first) {
			return fmt.Sprintf("the %s differs: %s in %s, %s in %s", t.name, t.of(first), first.Path, t.of(f), f.Path)
		}
	}
	return ""
}

func warnings(sideName string, files []*result.File) (all []string) {
	for _, f := range files {
		for _, warning := range f.Warnings {
			all = append(all, "in "+sideName+", "+warning)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}
