package main

import (
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
	"github.com/fp4bench/fp4bench/internal/result/stats"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

const (
	slowdown     = 1.05
	longKernelNS = 10_000
	steadyRange  = 0.01
)

var options = compare.Options{
	Threshold: compare.DefaultThreshold, MemoryThreshold: compare.DefaultMemoryThreshold,
	Implied: func(_, _, _ string) bool { return false },
}

// tally counts what went amiss, by row name.
type tally map[string]int

func (t tally) total() (sum int) {
	for _, count := range t {
		sum += count
	}
	return sum
}

type gateFigures struct {
	pairs, alarmedPairs, trials int
	alarms, noisy, missed       tally
}

// judgePairs compares runs of unchanged code in all ordered pairs.
func judgePairs(files []*result.File) (*gateFigures, error) {
	f := &gateFigures{alarms: tally{}, noisy: tally{}, missed: tally{}}
	for _, base := range files {
		for _, next := range files {
			if base != next {
				if err := f.addPair(base, next); err != nil {
					return nil, err
				}
			}
		}
	}
	return f, nil
}

// addPair compares the two as they are, and then once for every timed row, with that row slowed.
func (f *gateFigures) addPair(base, next *result.File) error {
	against := func(next *result.File) (*compare.Comparison, error) {
		return compare.Files([]*result.File{base}, []*result.File{next}, options)
	}
	c, err := against(next)
	if err != nil {
		return err
	}
	f.pairs++
	if c.Outcome == compare.Fail {
		f.alarmedPairs++
	}
	for _, row := range c.With(compare.Fail) {
		f.alarms[row.Name()]++
	}
	for _, row := range c.With(compare.Unsure) {
		f.noisy[row.Name()]++
	}
	for i, row := range next.Results {
		if row.Status != result.OK {
			continue
		}
		c, err := against(resulttest.Slowed(next, i, slowdown))
		if err != nil {
			return err
		}
		f.trials++
		if !slices.ContainsFunc(c.Rows, func(r compare.Row) bool { return r.Verdict == compare.Slower && r.Name() == row.Name() }) {
			f.missed[row.Name()]++
		}
	}
	return nil
}

// medianRanges is, for each long kernel, how far its slowest run's median is above its fastest's.
func medianRanges(files []*result.File) map[string]float64 {
	ranges := map[string]float64{}
	for _, line := range result.Match(files, options.Implied) {
		var medians []float64
		for _, row := range line {
			if row != nil && row.Timed() {
				medians = append(medians, row.MedianNS)
			}
		}
		if len(medians) > 0 && stats.Median(medians) > longKernelNS {
			ranges[line.Row().Name()] = slices.Max(medians)/slices.Min(medians) - 1
		}
	}
	return ranges
}

func gateTable(m measured) (string, error) {
	f, err := judgePairs(m.suites())
	if err != nil {
		return "", err
	}
	c, err := compare.Files([]*result.File{m["unslowed"]}, []*result.File{m["slowed"]}, options)
	if err != nil {
		return "", err
	}
	slowed := c.Rows[slices.IndexFunc(c.Rows, func(r compare.Row) bool { return r.Variant == "slowed" })]
	table, culprits := f.describe(m.suites())
	fmt.Fprint(os.Stderr, culprits)
	return table + fmt.Sprintf("| A kernel that does a twentieth of its work twice | %s, by %.1f%% |\n",
		slowed.Verdict, 100*(slowed.NewNS/slowed.BaseNS-1)), nil
}

// describe gives the figures as a table, and a list of the rows that spoil one.
func (f *gateFigures) describe(files []*result.File) (table, culprits string) {
	ranges := medianRanges(files)
	all, caught := slices.Collect(maps.Values(ranges)), f.trials-f.missed.total()
	table = "| Figure | Measured |\n|---|---|\n" +
		fmt.Sprintf("| Runs | %d, of %d rows |\n", len(files), len(files[0].Results)) +
		fmt.Sprintf("| Range of a row's medians, over the %d rows above 10 µs | typically %.2f%%, at most %.2f%% |\n",
			len(all), 100*stats.Median(all), 100*slices.Max(all)) +
		fmt.Sprintf("| False alarms | in %d of %d ordered pairs |\n", f.alarmedPairs, f.pairs) +
		fmt.Sprintf("| Rows too noisy to tell, over all pairs | %d |\n", f.noisy.total()) +
		fmt.Sprintf("| One row's times made 5%% longer | caught in %d of %d trials |\n", caught, f.trials)
	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		if ranges[name] > steadyRange {
			culprits += fmt.Sprintf("medians %.2f%% apart: %s\n", 100*ranges[name], report.Plain(name))
		}
	}
	return table, culprits + f.alarms.list("a false alarm") + f.noisy.list("too noisy") + f.missed.list("missed")
}

func (t tally) list(what string) (text string) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		text += fmt.Sprintf("%s %d times: %s\n", what, t[name], report.Plain(name))
	}
	return text
}
