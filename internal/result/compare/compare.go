// Package compare judges one set of results against another. docs/method.md gives the method.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/maruel/natural"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/stats"
)

// The default thresholds.
const (
	DefaultThreshold       = 0.03
	DefaultMemoryThreshold = 0.01
)

// Options is the gate's policy. Thresholds are fractions: 0.03 is 3%.
type Options struct {
	Threshold, MemoryThreshold  float64
	Accept                      []result.Pattern
	AllowMissing, AllowMismatch bool
	Implied                     result.Implied
	// OneShard judges a shard by itself. The sides may then have no row in common, as other shards may hold those.
	OneShard bool
}

// Outcome is what a row, or the whole comparison, does to a build.
type Outcome string

// Only a row can be Waived: it would have failed or been unsure, but for a flag.
const (
	Pass   Outcome = "pass"
	Fail   Outcome = "fail"
	Unsure Outcome = "unsure"
	Waived Outcome = "waived"
)

// Comparison is the gate's whole answer, and the JSON that `compare` prints.
type Comparison struct {
	Outcome         Outcome `json:"outcome"`
	Threshold       float64 `json:"threshold"`
	MemoryThreshold float64 `json:"memory_threshold"`
	Confidence      float64 `json:"confidence"`
	// Statistic is what the times were judged by.
	Statistic string `json:"statistic"`
	// Matched counts the rows with a time on both sides. GeomeanChange covers only those.
	Matched       int      `json:"matched"`
	GeomeanChange *float64 `json:"geomean_change,omitempty"`
	Notices       []string `json:"notices,omitempty"`
	Rows          []Row    `json:"rows"`

	Base, New []*result.File `json:"-"`
}

// Files compares two sides, each one run or several. An error means that they cannot be compared.
func Files(base, next []*result.File, options Options) (*Comparison, error) {
	notices, err := checkComparable(base, next, options)
	if err != nil {
		return nil, err
	}
	c := &Comparison{
		Threshold: options.Threshold, MemoryThreshold: options.MemoryThreshold, Confidence: Confidence,
		Statistic: statisticOf(slices.Concat(base, next)), Notices: notices, Rows: []Row{}, Base: base, New: next,
	}
	var pairs []pair
	var shifts []float64
	for _, line := range result.Match(slices.Concat(base, next), options.Implied) {
		p := pair{line.Row(), side(line[:len(base)]).withoutImpossibleTimes(base), side(line[len(base):]).withoutImpossibleTimes(next), c.Statistic}
		if err := checkDefinition(line, options.Accept); err != nil {
			return nil, err
		}
		pairs = append(pairs, p)
		if p.timedOnBoth(options.AllowMissing) {
			shifts = append(shifts, p.evidence(otherRows{}).shift())
		}
	}
	// The order of rows in a file means nothing, so it must not show.
	slices.SortStableFunc(pairs, func(a, b pair) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), natural.Compare(a.Case, b.Case), natural.Compare(a.Variant, b.Variant))
	})
	slices.Sort(shifts)
	others := otherRows{rows: len(shifts), scatter: scatter(shifts, options.Threshold)}
	others.drift = driftMargins(pairs, options, others)
	for _, p := range pairs {
		c.Rows = append(c.Rows, p.judge(options, others))
	}
	c.Matched = len(shifts)
	if c.Matched > 0 {
		c.GeomeanChange = new(math.Expm1(stats.Mean(shifts)))
	}
	c.Notices = slices.Concat(c.Notices, c.floorNotice(pairs), c.idlePatterns(options.Accept))
	return c, c.conclude(pairs, options.OneShard)
}

// statisticOf is the mean if any run was made for it.
func statisticOf(files []*result.File) string {
	if slices.ContainsFunc(files, func(f *result.File) bool { return f.Settings.Statistic == result.Mean }) {
		return result.Mean
	}
	return result.Median
}

// With lists the rows that have the outcome.
func (c *Comparison) With(outcome Outcome) []Row {
	return slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool { return r.Outcome != outcome })
}

// conclude sets the outcome. A failure stands however little else could be judged, but a pass does not.
func (c *Comparison) conclude(pairs []pair, oneShard bool) error {
	common := slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool { return p.base.absent() || p.next.absent() })
	if len(common) == 0 && !oneShard {
		return fmt.Errorf("BASE and NEW have no row in common: run the same cases on both sides\nBASE %s, and NEW %s", firstRow(c.Base), firstRow(c.New))
	}
	c.Outcome = Fail
	if len(c.With(Fail)) > 0 {
		return nil
	}
	if !slices.ContainsFunc(common, func(p pair) bool { return p.next.ran() }) && !oneShard {
		return errors.New("BASE and NEW have no row in common that ran: all of them were skipped")
	}
	c.Outcome = Pass
	for _, row := range c.With(Unsure) {
		c.Outcome = Unsure
		if row.tooShort {
			return fmt.Errorf("too short to judge: a row needs at least %d rounds on each side, and %s has %d\n"+
				"run again with --rounds %d or more, or leave out --runs and --rounds", FewestRounds, row.Name(), row.Count, FewestRounds)
		}
	}
	return nil
}

func firstRow(files []*result.File) string {
	if len(files[0].Results) == 0 {
		return "has no rows"
	}
	return "begins with " + files[0].Results[0].Name()
}

// floorNotice warns that the machine may have changed, where slower rows also have a slower floor. It changes no verdict:
// the floor is code too, and a gate must not explain away a slowdown of everything.
func (c *Comparison) floorNotice(pairs []pair) []string {
	moved := 0
	for i, p := range pairs {
		if base := p.base.floorNS(); c.Rows[i].Verdict == Slower && base > 0 && p.next.floorNS() > base*(1+c.Threshold) {
			moved++
		}
	}
	if moved == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the floor is slower too for %d of the slower rows, so the machine may have changed: run both sides in turns", moved)}
}

func (c *Comparison) idlePatterns(patterns []result.Pattern) (notices []string) {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(c.Rows, func(r Row) bool { return pattern.Matches(r.Name()) }) {
			notices = append(notices, fmt.Sprintf("--accept %q matches no row: %s", pattern, result.PatternRule))
		}
	}
	return notices
}
