package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/result/compare"
)

// The room for rows and for notices in markdown. GitHub refuses a comment past 65,536 characters.
const (
	commentBytes   = 50_000
	commentNotices = 20
)

var judgementColumns = []column{
	{"variant", false}, {"base", true}, {"new", true}, {"change", true}, {"interval", true}, {"verdict", false},
}

// writeComparisonText ends with the outcome, where the eye lands in a terminal or a log.
func writeComparisonText(w io.Writer, c *compare.Comparison) error {
	var d document
	for _, rows := range groupBy(c.Rows, func(r compare.Row) string { return r.Workload + " " + r.Case }) {
		s := section{title: rows[0].Workload + " " + rows[0].Case, columns: judgementColumns}
		for _, row := range rows {
			s.rows = append(s.rows, judgementCells(row))
			for _, note := range judgementNotes(row) {
				s.notes = append(s.notes, row.Variant+": "+note)
			}
		}
		d = append(d, s.withPrecision(newPrecisions(rows)))
	}
	closing := section{notes: append([]string{headline(c)}, tally(c)...)}
	for _, row := range notable(c) {
		closing.notes = append(closing.notes, verdictText(row)+": "+row.Name())
	}
	return append(d, section{notes: comparisonFooter(c)}, closing).writeText(w)
}

// writeComparisonMarkdown begins with the outcome and the rows to act on, and folds the rest away.
func writeComparisonMarkdown(w io.Writer, c *compare.Comparison) error {
	room := commentBytes
	urgent := judgementTable(notable(c), &room)
	urgent.title = "fp4bench gate. " + headline(c)
	about := section{notes: append(tally(c), comparisonFooter(c)...)}
	for _, notice := range c.Notices[:min(len(c.Notices), commentNotices)] {
		about.notes = append(about.notes, "Notice: "+notice+".")
	}
	d := document{urgent, about}
	if rest := ordinary(c); len(rest) > 0 {
		folded := judgementTable(rest, &room)
		folded.foldedAs = plural(len(rest), "row") + " with nothing to act on"
		d = append(d, folded)
	}
	return d.writeMarkdown(w)
}

// NoVerdict writes the markdown for a gate that ended without a verdict, quoting the last of its messages.
func NoVerdict(w io.Writer, messages string) error {
	const mostLines = 40
	lines := strings.Split(strings.ReplaceAll(messages, "\t", "    "), "\n")
	lines = lines[max(len(lines)-mostLines, 0):]
	// Indented lines are code, in which nothing is markup.
	_, err := fmt.Fprintf(w, "**fp4bench gate. No verdict.**\n\n    %s\n", strings.Join(escapeAll(lines, Plain), "\n    "))
	return err
}

// judgementTable adds rows while they fit in room, and subtracts their bytes from it.
func judgementTable(rows []compare.Row, room *int) section {
	s := section{columns: slices.Concat([]column{{"case", false}}, judgementColumns, []column{{"note", false}})}
	for i, row := range rows {
		cells := slices.Concat([]string{row.Workload + " " + row.Case}, judgementCells(row), []string{strings.Join(judgementNotes(row), "; ")})
		*room -= len(markdownLine(escapeAll(append(slices.Clip(cells), precisionText(row.NewPrecision)), Markdown)))
		if *room < 0 {
			s.notes = []string{fmt.Sprintf("%d more would not fit in a comment. --format csv has every row.", len(rows)-i)}
			break
		}
		s.rows = append(s.rows, cells)
	}
	return s.withPrecision(newPrecisions(rows[:len(s.rows)]))
}

func newPrecisions(rows []compare.Row) (cells []string) {
	for _, row := range rows {
		cells = append(cells, precisionText(row.NewPrecision))
	}
	return cells
}

func isNotable(row compare.Row) bool {
	return row.Outcome != compare.Pass || row.Verdict == compare.Faster
}

// notable lists the rows that a reviewer should see, the gravest first.
func notable(c *compare.Comparison) []compare.Row {
	rows := slices.Concat(c.With(compare.Fail), c.With(compare.Unsure), c.With(compare.Waived), c.With(compare.Pass))
	return slices.DeleteFunc(rows, func(r compare.Row) bool { return !isNotable(r) })
}

func ordinary(c *compare.Comparison) []compare.Row {
	return slices.DeleteFunc(slices.Clone(c.Rows), isNotable)
}

func judgementCells(row compare.Row) []string {
	time := func(ns float64) string {
		if ns == 0 {
			return absent
		}
		return duration(ns)
	}
	change, interval := absent, absent
	if row.Change != nil {
		change = signedPercent(*row.Change)
	}
	if row.Interval != nil {
		interval = signedPercent(row.Interval[0]) + " to " + signedPercent(row.Interval[1])
	}
	return []string{row.Variant, time(row.BaseNS), time(row.NewNS), change, interval, verdictText(row)}
}

// verdictText puts what fails the gate in capitals, which need no colour to stand out.
func verdictText(row compare.Row) string {
	text := string(row.Verdict)
	if row.Verdict == compare.Noisy {
		text = "too noisy"
	}
	if row.MoreMemory {
		text += ", more memory"
	}
	if row.LessAccurate {
		text += ", less accurate"
	}
	if row.Loosened {
		text += ", loosened"
	}
	text = strings.TrimPrefix(text, string(compare.Same)+", ")
	switch row.Outcome {
	case compare.Fail:
		return strings.ToUpper(text)
	case compare.Waived:
		return text + " (waived)"
	}
	return text
}

// judgementNotes is all that a table says beside a row.
func judgementNotes(row compare.Row) (notes []string) {
	if details := judgementDetails(row); details != "" {
		notes = append(notes, details)
	}
	return append(notes, briefLaunchNotes(row)...)
}

func judgementDetails(row compare.Row) string {
	var details []string
	if row.Reason != "" {
		details = append(details, row.Reason)
	}
	if row.MoreMemory {
		details = append(details, fmt.Sprintf("peak memory rose from %s to %s (%s)",
			size(row.BasePeakBytes), size(row.NewPeakBytes), signedPercent(float64(row.NewPeakBytes)/float64(row.BasePeakBytes)-1)))
	}
	if row.LessAccurate {
		details = append(details, fmt.Sprintf("the relative RMS error rose from %s to %s", relativeError(*row.BaseError), relativeError(*row.NewError)))
	}
	details = append(details, precisionDetails(row)...)
	switch {
	case max(row.NeedsRounds, row.NeedsRuns) == compare.MostNeeded:
		details = append(details, "only a quieter machine or a higher --threshold would settle it")
	case row.NeedsRounds > 0:
		details = append(details, fmt.Sprintf("about %d rounds a side (--rounds) would settle it", row.NeedsRounds))
	case row.NeedsRuns > 0:
		details = append(details, fmt.Sprintf("a folder of about %d runs a side would settle it", row.NeedsRuns))
	}
	return strings.Join(details, "; ")
}

// precisionDetails says how a row's check was loosened.
func precisionDetails(row compare.Row) (details []string) {
	if !row.Loosened {
		return nil
	}
	if added := row.AddedPrecision(); len(added) > 0 {
		details = append(details, "its precision gained "+precisionText(added))
	}
	if row.NewTolerance > row.BaseTolerance {
		details = append(details, fmt.Sprintf("its tolerance rose from %g to %g", row.BaseTolerance, row.NewTolerance))
	}
	return append(details, "if that is intended, name the row with --accept")
}

// Culprits says in two lines at most which rows keep a comparison from passing.
func Culprits(c *compare.Comparison) string {
	rows := c.With(c.Outcome)
	first := rows[0]
	text := Plain(first.Name()) + ": " + strings.ToLower(verdictText(first))
	if first.Verdict == compare.Slower {
		text += " (" + signedPercent(*first.Change) + ")"
	}
	if details := judgementDetails(first); details != "" {
		text += ": " + Plain(details)
	}
	if len(rows) > 1 {
		text += "\nand " + plural(len(rows)-1, "more row")
	}
	return text
}

func headline(c *compare.Comparison) string {
	of := plural(len(c.Rows), "row")
	switch c.Outcome {
	case compare.Fail:
		return fmt.Sprintf("FAIL: %d of %s.", len(c.With(compare.Fail)), of)
	case compare.Unsure:
		return fmt.Sprintf("Nothing failed. Too noisy to tell: %d of %s.", len(c.With(compare.Unsure)), of)
	}
	if waived := len(c.With(compare.Waived)); waived > 0 {
		return fmt.Sprintf("Pass, with %d of %s waived.", waived, of)
	}
	return fmt.Sprintf("Pass: %s.", of)
}

func tally(c *compare.Comparison) []string {
	var counts []string
	for _, rows := range groupBy(slices.Concat(notable(c), ordinary(c)), func(r compare.Row) string { return strings.ToLower(verdictText(r)) }) {
		counts = append(counts, fmt.Sprintf("%d %s", len(rows), strings.ToLower(verdictText(rows[0]))))
	}
	lines := []string{"Rows: " + cmp.Or(strings.Join(counts, "; "), "none") + "."}
	if c.GeomeanChange != nil {
		lines = append(lines, fmt.Sprintf("Geometric mean change in time: %s, over %s.", signedPercent(*c.GeomeanChange), plural(c.Matched, "matched row")))
	}
	return lines
}

func comparisonFooter(c *compare.Comparison) []string {
	evidence := "rounds"
	if min(len(c.Base), len(c.New)) >= compare.FewestRuns {
		evidence = "each run's " + c.Statistic
	} else if c.Statistic == result.Mean {
		evidence = "the rounds' means"
	}
	return []string{
		"BASE: " + describeSide(c.Base), "NEW: " + describeSide(c.New),
		fmt.Sprintf("Slower means over %s and beyond the noise, judged on %s. The intervals hold together with %s confidence. Peak memory may rise %s.",
			Percent(c.Threshold), evidence, Percent(c.Confidence), Percent(c.MemoryThreshold)),
	}
}

// describeSide shows only the labels that all of a side's runs share.
func describeSide(files []*result.File) string {
	first := files[0]
	runs := plural(len(files), "run")
	switch {
	case first.Shard != nil:
		runs += " of shard " + first.Shard.String() + " alone"
	case first.Joined != nil:
		runs += " in " + plural(len(first.Joined), "shard")
	}
	text := fmt.Sprintf("%s on %s, %s timing, %s cache", runs, shortDevice(first.Device), first.Settings.Timing, first.Settings.Cache)
	for _, key := range slices.Sorted(maps.Keys(first.Labels)) {
		if !slices.ContainsFunc(files, func(f *result.File) bool { return f.Labels[key] != first.Labels[key] }) {
			text += ", " + key + "=" + first.Labels[key]
		}
	}
	return text + "."
}
