// Command gate-figures measures the regression gate on a folder of runs of unchanged code. It needs no GPU.
//
//	for i in $(seq 10); do fp4bench suite -o runs/$i.json; done
//	go run ./scripts/gate-figures runs
package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/fp4bench/fp4bench/internal/compare"
	"github.com/fp4bench/fp4bench/internal/report"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/resulttest"
	"github.com/fp4bench/fp4bench/internal/stats"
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

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "gate-figures:", err)
		os.Exit(2)
	}
}

// tally counts what went amiss, by row name.
type tally map[string]int

func (t tally) total() (sum int) {
	for _, count := range t {
		sum += count
	}
	return sum
}

type figures struct {
	pairs, alarmedPairs, trials int
	alarms, noisy, missed       tally
}

func run(args []string, w io.Writer) error {
	if len(args) != 1 {
		return errors.New("name one folder of repeat runs")
	}
	files, err := result.Load(args[0])
	if err != nil {
		return err
	}
	if len(files) < 2 {
		return errors.New("the folder needs two runs or more")
	}
	f := figures{alarms: tally{}, noisy: tally{}, missed: tally{}}
	for _, base := range files {
		for _, next := range files {
			if base != next {
				if err := f.addPair(base, next); err != nil {
					return err
				}
			}
		}
	}
	_, err = io.WriteString(w, f.describe(files))
	return err
}

// addPair compares the two as they are, and then once for every timed row, with that row slowed.
func (f *figures) addPair(base, next *result.File) error {
	against := func(next *result.File) (*compare.Comparison, error) {
		return compare.Files([]*result.File{base}, []*result.File{next}, options)
	}
	c, err := against(next)
	if err != nil {
		return err
	}
	if f.pairs++; c.Outcome == compare.Fail {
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

// describe is the table of docs/regression-gate.md, and then every row that spoils a figure.
func (f *figures) describe(files []*result.File) string {
	device, ranges := files[0].Device, medianRanges(files)
	text := "| Figure | Measured |\n|---|---|\n"
	text += fmt.Sprintf("| Runs | %d of %d rows, on %s, driver %s |\n",
		len(files), len(files[0].Results), report.Markdown(device.Name), report.Markdown(cmp.Or(device.Driver, "none")))
	if all := slices.Collect(maps.Values(ranges)); len(all) > 0 {
		text += fmt.Sprintf("| Range of a row's medians, over the %d rows above 10 µs | typically %.2f%%, at most %.2f%% |\n",
			len(all), 100*stats.Median(all), 100*slices.Max(all))
	}
	text += fmt.Sprintf("| False alarms | in %d of %d ordered pairs |\n", f.alarmedPairs, f.pairs)
	text += fmt.Sprintf("| Rows too noisy to tell, over all pairs | %d |\n", f.noisy.total())
	caught := f.trials - f.missed.total()
	text += fmt.Sprintf("| One row's times made 5%% longer | caught in %d of %d trials (%.1f%%) |\n\n", caught, f.trials, 100*float64(caught)/float64(f.trials))

	for _, name := range slices.Sorted(maps.Keys(ranges)) {
		if ranges[name] > steadyRange {
			text += fmt.Sprintf("medians %.2f%% apart: %s\n", 100*ranges[name], report.Plain(name))
		}
	}
	return text + f.alarms.list("a false alarm") + f.noisy.list("too noisy") + f.missed.list("missed")
}

func (t tally) list(what string) (text string) {
	for _, name := range slices.Sorted(maps.Keys(t)) {
		text += fmt.Sprintf("%s %d times: %s\n", what, t[name], report.Plain(name))
	}
	return text
}
