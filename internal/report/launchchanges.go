package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
)

// mostLaunchChanges is how many changed launches a table's note lists.
const mostLaunchChanges = 4

// comparedFacts are the launch attributes whose changes a comparison shows.
var comparedFacts = []struct {
	name string
	of   func(result.Launch) string
}{
	{"kernel", func(l result.Launch) string { return l.Kernel }},
	{"grid", func(l result.Launch) string { return extentText(l.Grid) }},
	{"block", func(l result.Launch) string { return extentText(l.Block) }},
	{"registers", func(l result.Launch) string { return strconv.FormatInt(l.Registers, 10) }},
	{"local memory", func(l result.Launch) string { return fmt.Sprintf("%d B", l.LocalBytes) }},
	{"shared memory", func(l result.Launch) string { return fmt.Sprintf("%d B", l.SharedBytes) }},
	{"blocks per SM", func(l result.Launch) string { return strconv.FormatInt(l.BlocksPerSM, 10) }},
	{"occupancy", func(l result.Launch) string { return Percent(significant(l.Occupancy, 3)) }},
	{"limited by", func(l result.Launch) string { return cmp.Or(l.LimitedBy, absent) }},
	{"waves", func(l result.Launch) string { return number(significant(l.Waves, 3)) }},
	{"count", func(l result.Launch) string { return strconv.Itoa(l.Count) }},
}

// extentText leaves out the last dimensions where they are 1.
func extentText(extent [3]int64) string {
	text := fmt.Sprintf("%dx%dx%d", extent[0], extent[1], extent[2])
	return strings.TrimSuffix(strings.TrimSuffix(text, "x1"), "x1")
}

// changedLaunch is a compare.LaunchChange in words. It has either Facts or an Event.
type changedLaunch struct {
	Kernel, Event string
	Facts         []changedFact
}

type changedFact struct{ Name, Base, New string }

func changedLaunches(row compare.Row) (all []changedLaunch) {
	event := func(l *result.Launch, what string) changedLaunch {
		return changedLaunch{Kernel: l.Kernel, Event: fmt.Sprintf("%s (grid %s, block %s, count %d)", what, extentText(l.Grid), extentText(l.Block), l.Count)}
	}
	for _, change := range row.LaunchChanges {
		switch {
		case change.Base == nil:
			all = append(all, event(change.New, "added"))
		case change.New == nil:
			all = append(all, event(change.Base, "gone"))
		default:
			if facts := changedFacts(*change.Base, *change.New); len(facts) > 0 {
				all = append(all, changedLaunch{Kernel: change.New.Kernel, Facts: facts})
			}
		}
	}
	return all
}

func changedFacts(base, next result.Launch) (facts []changedFact) {
	for _, fact := range comparedFacts {
		if before, now := fact.of(base), fact.of(next); before != now {
			facts = append(facts, changedFact{fact.name, before, now})
		}
	}
	return facts
}

func (c changedLaunch) String() string {
	if c.Event != "" {
		return "launch " + c.Kernel + ": " + c.Event
	}
	facts := make([]string, len(c.Facts))
	for i, fact := range c.Facts {
		facts[i] = fact.Name + " " + fact.Base + " → " + fact.New
	}
	return "launch " + c.Kernel + ": " + strings.Join(facts, ", ")
}

// launchNotes has a line for each launch that changed.
func launchNotes(row compare.Row) (notes []string) {
	for _, launch := range changedLaunches(row) {
		notes = append(notes, launch.String())
	}
	return notes
}

// briefLaunchNotes keeps a pass of many kernels from crowding out the other rows.
func briefLaunchNotes(row compare.Row) []string {
	notes := launchNotes(row)
	if len(notes) <= mostLaunchChanges+1 {
		return notes
	}
	return append(notes[:mostLaunchChanges], fmt.Sprintf("%d more launches changed, which --format html shows", len(notes)-mostLaunchChanges))
}
