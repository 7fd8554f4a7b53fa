package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

var explainers = map[string]func(document, io.Writer) error{"table": document.writeText, "markdown": document.writeMarkdown}

// CanExplain reports whether Explain adds anything to a format.
func CanExplain(format string) bool { return explainers[format] != nil }

// Explain follows the runs' tables with the layers that a model's sweep left out, and each row's configurations and launches.
func Explain(w io.Writer, files []*result.File, format string) error {
	if !CanExplain(format) {
		return nil
	}
	d, hasLaunches := document{{}}, false // the empty section makes a gap after the tables
	if len(files) == 1 && isModelSweep(files[0]) {
		d = slices.Concat(d, rowSections(withSpeedups(files[0])), modelSections(files[0], ""))
	}
	for _, f := range files {
		for _, row := range f.Results {
			subject := fmt.Sprintf("%s in %s %s", row.Variant, row.Workload, row.Case)
			if len(files) > 1 {
				subject += ", from " + f.Path
			}
			if len(row.Trials) > 0 {
				d = append(d, autotuningSection(row, "Configurations of "+subject))
			}
			if len(row.Launches) > 0 {
				d, hasLaunches = append(d, launchSection(row, "Launches of "+subject, int64(f.Device.Processors))), true
			}
		}
	}
	legend := "Registers and local memory, which holds spills, are a thread's. Shared memory is a block's. " +
		"Occupancy is the share of an SM's threads that its blocks can fill. A wave is as many blocks as the GPU holds at a time."
	if !hasLaunches {
		legend = "No row has launches to show: only those that were timed on a GPU do."
	}
	return explainers[format](append(d, section{notes: []string{legend}}), w)
}

// autotuningSection lists a row's configurations: the right ones fastest first, then the imprecise, then the untimed.
func autotuningSection(row result.Row, title string) section {
	s := section{title: title, columns: []column{{"configuration", false}, {"autotuning", true}, {"check", false}}}
	// Only a user's sweep gives each configuration a status.
	unstated := result.OK
	if row.Status == result.Imprecise {
		unstated = result.Imprecise
	}
	for _, t := range rankedCandidates(row) {
		time := absent
		if t.MedianNS > 0 {
			time = duration(t.MedianNS)
		}
		s.rows = append(s.rows, []string{t.Config, time, string(cmp.Or(t.Status, unstated))})
		if t.Reason != "" {
			s.notes = append(s.notes, t.Config+": "+t.Reason)
		}
	}
	return s
}

func rankedCandidates(row result.Row) []result.Candidate {
	time := func(t result.Candidate) float64 { return cmp.Or(t.MedianNS, math.Inf(1)) }
	rank := func(t result.Candidate) float64 {
		if t.Status == result.Imprecise {
			return math.Inf(1)
		}
		return time(t)
	}
	return slices.SortedStableFunc(slices.Values(row.Trials), func(a, b result.Candidate) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(time(a), time(b)))
	})
}

// sweepSummary counts the configurations of a user's sweep. It is empty for any other row.
func sweepSummary(row result.Row) string {
	counts := map[result.Status]int{}
	for _, t := range row.Trials {
		counts[t.Status]++
	}
	if len(row.Trials) < 2 || counts[""] > 0 {
		return ""
	}
	var parts []string
	for _, status := range result.Statuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	summary := fmt.Sprintf("of %d configurations, %s, as --explain lists", len(row.Trials), strings.Join(parts, ", "))
	if fastest := rankedCandidates(row)[0]; row.Broken() && fastest.Status == result.OK && fastest.MedianNS > 0 {
		summary += fmt.Sprintf("; the fastest right one is %s, at %s", fastest.Config, duration(fastest.MedianNS))
	}
	return summary
}

var launchColumns = []column{
	{"#", true}, {"grid", true}, {"block", true}, {"registers", true}, {"local", true}, {"shared", true},
	{"occupancy", true}, {"limit", false}, {"waves", true},
}

// nearRoofline is the fraction of roofline speed above which no cause of slowness is listed.
const nearRoofline = 0.9

func launchSection(row result.Row, title string, sms int64) section {
	s := section{title: title, columns: launchColumns, keyColumns: 1}
	for i, l := range row.Launches {
		number := strconv.Itoa(i + 1)
		s.rows = append(s.rows, []string{
			number, result.SpellExtents(l.Grid), result.SpellExtents(l.Block), strconv.FormatInt(l.Registers, 10), size(l.LocalBytes), size(l.SharedBytes),
			fmt.Sprintf("%.0f%%", 100*l.Occupancy), l.LimitedBy, fmt.Sprintf("%.2f", l.Waves),
		})
		note := fmt.Sprintf("Launch %s is %s", number, l.Kernel)
		if l.Count > 1 {
			note += fmt.Sprintf(", %d times", l.Count)
		}
		if row.RooflineNS() < nearRoofline*row.MedianNS {
			for _, cause := range causes(l, sms) {
				note += ". " + cause
			}
		}
		s.notes = append(s.notes, note+".")
	}
	return s
}

// causes lists up to two ways in which a launch leaves the GPU idle, or adds to its traffic. Each follows from
// the launch's attributes, and none is measured.
func causes(l result.Launch, sms int64) (found []string) {
	const warpLanes, lowOccupancy, fewWaves = 32, 0.25, 4
	wholeWaves, lastWave := math.Modf(l.Waves)
	if l.Blocks() < sms {
		found = append(found, fmt.Sprintf("It has %s on %d SMs, so %d have no work", plural(int(l.Blocks()), "block"), sms, sms-l.Blocks()))
	}
	if l.LocalBytes > 0 {
		found = append(found, fmt.Sprintf("Each thread has %s in local memory, from spills or from arrays", size(l.LocalBytes)))
	}
	if wholeWaves >= 1 && wholeWaves < fewWaves && lastWave > 0 && lastWave < 0.5 {
		found = append(found, fmt.Sprintf("The last of its %.0f waves is %.0f%% full", wholeWaves+1, math.Ceil(100*lastWave)))
	}
	if l.Waves > 1 && l.Occupancy < lowOccupancy {
		found = append(found, fmt.Sprintf("An SM holds %s, which is %.0f%% of its threads; occupancy is limited by %s",
			plural(int(l.BlocksPerSM), "block"), 100*l.Occupancy, l.LimitedBy))
	}
	if idle := (warpLanes - l.Threads()%warpLanes) % warpLanes; idle > 0 {
		found = append(found, fmt.Sprintf("A block of %s leaves %d lanes of a warp idle", plural(int(l.Threads()), "thread"), idle))
	}
	return found[:min(len(found), 2)]
}
