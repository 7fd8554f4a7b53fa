package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

// race is one case's rows.
type race struct {
	tuned result.Row
	peers rows
}

func (r rows) races() (all []race) {
	for _, row := range r.where("variant=tuned") {
		peers := slices.DeleteFunc(slices.Clone(r), func(peer result.Row) bool { return peer.Case != row.Case || peer.Variant == row.Variant })
		all = append(all, race{row, peers})
	}
	return all
}

// best is the fastest peer that passed its check, or the zero row.
func (r race) best() result.Row {
	ranked := slices.DeleteFunc(slices.Clone(r.peers), func(peer result.Row) bool { return !peer.Ranked() })
	if len(ranked) == 0 {
		return result.Row{}
	}
	return slices.MinFunc(ranked, func(a, b result.Row) int { return cmp.Compare(a.MedianNS, b.MedianNS) })
}

// speedup is the best peer's time over tuned's, in bold if tuned loses.
func (r race) speedup() string {
	ratio := r.best().MedianNS / r.tuned.MedianNS
	switch {
	case ratio == 0:
		return "-"
	case ratio < 1:
		return fmt.Sprintf("**%.2f×**", ratio)
	}
	return fmt.Sprintf("%.2f×", ratio)
}

// peersTable takes the rows of one workload, as each has its own peers.
func peersTable(all rows) string {
	var names, versions []string
	for _, row := range all {
		if row.LibraryVersion != "" && !slices.Contains(names, row.Variant) {
			names, versions = append(names, row.Variant), append(versions, "`"+row.Variant+"` "+row.LibraryVersion)
		}
	}
	text := "| `" + all[0].Workload + "` | Formats | Rows | " + strings.Join(versions, " | ") + " | `tuned` | Speedup |\n" +
		"|---|---|" + strings.Repeat("--:|", len(names)+3) + "\n"
	for _, r := range all.races() {
		cells := slices.Repeat([]string{"-"}, len(names))
		for _, peer := range r.peers {
			if at := slices.Index(names, peer.Variant); peer.Ranked() {
				cells[at] = micros(peer)
			} else if peer.Broken() {
				cells[at] = string(peer.Status)
			}
		}
		text += fmt.Sprintf("| %s | %s | %s | %s |\n", label("{layer} | {formats} | {rows}", r.tuned), strings.Join(cells, " | "), microsAndShare(r.tuned), r.speedup())
	}
	return text
}
