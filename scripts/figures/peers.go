package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/result"
)

var peerWorkloads = []string{"gemv", "moe"}

// race is one case's rows.
type race struct {
	layer, formats, batch string
	tuned                 result.Row
	peers                 rows
}

func (r rows) races() (all []race) {
	for _, row := range r.where("variant=tuned") {
		layer := label(map[string]string{"gemv": "{k}×{n}", "moe": "{experts}×{hidden}×{inter}"}[row.Workload], row)
		peers := slices.DeleteFunc(slices.Clone(r), func(peer result.Row) bool { return peer.Case != row.Case || peer.Variant == row.Variant })
		all = append(all, race{layer, row.Params["formats"], cmp.Or(row.Params["batch"], row.Params["tokens"]), row, peers})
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

// lead is the best peer's time over tuned's, or 0 if no peer passed.
func (r race) lead() float64 {
	return r.best().MedianNS / r.tuned.MedianNS
}

func (r race) line(cells ...string) string {
	lead := fmt.Sprintf("%.2f×", r.lead())
	if r.lead() == 0 {
		lead = "-"
	} else if r.lead() < 1 {
		lead = "**" + lead + "**"
	}
	return "| " + strings.Join(slices.Concat([]string{r.layer, r.formats, r.batch}, cells, []string{lead}), " | ") + " |\n"
}

// peersTables has a table for each workload, as their peers differ.
func peersTables(all rows) string {
	var tables []string
	for _, workload := range peerWorkloads {
		tables = append(tables, peersTable(workload, all.where("workload="+workload)))
	}
	return strings.Join(tables, "\n")
}

func peersTable(workload string, all rows) string {
	var names, versions []string
	for _, row := range all {
		if row.LibraryVersion != "" && !slices.Contains(names, row.Variant) {
			names, versions = append(names, row.Variant), append(versions, "`"+row.Variant+"` "+row.LibraryVersion)
		}
	}
	text := "| `" + workload + "` | Formats | Rows | " + strings.Join(versions, " | ") + " | `tuned` | Speedup |\n|---|---|" + strings.Repeat("--:|", len(names)+3) + "\n"
	for _, r := range all.races() {
		cells := slices.Repeat([]string{"-"}, len(names))
		for _, peer := range r.peers {
			if at := slices.Index(names, peer.Variant); peer.Ranked() {
				cells[at] = micros(peer)
			} else if peer.Broken() {
				cells[at] = string(peer.Status)
			}
		}
		text += r.line(append(cells, microsAndShare(r.tuned))...)
	}
	return text
}

// peersHeadline has each workload's best and worst case, so that it cannot flatter.
func peersHeadline(some rows) string {
	all := slices.DeleteFunc(some.races(), func(r race) bool { return r.lead() == 0 })
	slices.SortStableFunc(all, func(a, b race) int { return cmp.Compare(b.lead(), a.lead()) })
	losses := slices.DeleteFunc(slices.Clone(all), func(r race) bool { return r.lead() >= 1 })
	text := fmt.Sprintf("`tuned` loses to a peer in %d of [%d cases](%s#against-other-kernels). Its best and worst:\n\n",
		len(losses), len(all), benchmarks) + "| Layer | Formats | Rows | Best peer | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|\n"
	for _, workload := range peerWorkloads {
		own := slices.DeleteFunc(slices.Clone(all), func(r race) bool { return r.tuned.Workload != workload })
		for i, r := range own {
			if best := r.best(); i == 0 || i == len(own)-1 {
				r.layer = "`" + workload + "` " + r.layer
				text += r.line(fmt.Sprintf("%s `%s`", micros(best), best.Variant), micros(r.tuned))
			}
		}
	}
	return text
}
