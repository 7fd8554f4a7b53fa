package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/fp4bench/fp4bench/internal/result"
)

const peerSuite = "fp4bench suite --cases scripts/figures/peers.txt"

var peerRuns = []string{"peers-gemv", "peers-moe"}

// compilePeers fills Triton's and Humming's caches with a process for each row, which is quicker than the timed run compiling
// one kernel at a time. Inductor's cache is discarded, as its choices were autotuned on a shared GPU.
func compilePeers(tool string, suite []string) error {
	inductor, err := os.MkdirTemp("", "inductor")
	if err != nil {
		return err
	}
	listed, err := exec.CommandContext(context.Background(), tool, append(suite, "--list")...).Output()
	var all errgroup.Group
	all.SetLimit(runtime.NumCPU())
	for row := range strings.FieldsSeq(string(listed)) {
		cmd := exec.CommandContext(context.Background(), tool, append(strings.Fields(peerSuite)[1:], "--profile", "--filter", row)...)
		cmd.Env = append(os.Environ(), "TORCHINDUCTOR_CACHE_DIR="+inductor)
		if !strings.HasSuffix(row, "/tuned") {
			all.Go(cmd.Run)
		}
	}
	_ = all.Wait() // the timed run reports any failure
	return errors.Join(err, os.RemoveAll(inductor))
}

// race is one case's rows.
type race struct {
	layer, formats, batch string
	tuned                 result.Row
	peers                 rows
}

func races(m measured) (all []race, _ error) {
	for _, row := range m.rows(peerRuns...).where("variant=tuned") {
		r := race{layer: label("`gemv` {k}×{n}", row), formats: row.Params["formats"], batch: cmp.Or(row.Params["batch"], row.Params["tokens"]), tuned: row}
		if row.Workload == "moe" {
			r.layer = label("`moe` {experts}×{hidden}×{inter}, top {top-k}", row)
		}
		r.peers = slices.DeleteFunc(m.rows(peerRuns...), func(peer result.Row) bool { return peer.Case != row.Case || peer.Variant == row.Variant })
		if !row.Ranked() {
			return nil, fmt.Errorf("%s is %s: %s", row.Name(), row.Status, row.Reason)
		}
		all = append(all, r)
	}
	return all, nil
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
	return "| " + strings.Join(slices.Concat([]string{r.layer, r.formats, r.batch}, cells, []string{micros(r.tuned), lead}), " | ") + " |\n"
}

func peersTable(m measured) (string, error) {
	all, err := races(m)
	var names, versions []string
	for _, row := range m.rows(peerRuns...) {
		if row.LibraryVersion != "" && !slices.Contains(names, row.Variant) {
			names, versions = append(names, row.Variant), append(versions, "`"+row.Variant+"` "+row.LibraryVersion)
		}
	}
	text := "| Layer | Formats | Rows | " + strings.Join(versions, " | ") + " | `tuned` | Speedup |\n|---|---|" + strings.Repeat("--:|", len(names)+3) + "\n"
	for _, r := range all {
		cells := slices.Repeat([]string{"-"}, len(names))
		for _, peer := range r.peers {
			if at := slices.Index(names, peer.Variant); peer.Ranked() {
				cells[at] = micros(peer)
			} else if peer.Broken() {
				cells[at] = string(peer.Status)
			}
		}
		text += r.line(cells...)
	}
	return text, err
}

// peersHeadline has each workload's best, median and worst case, so that it cannot flatter.
func peersHeadline(m measured) (string, error) {
	all, err := races(m)
	all = slices.DeleteFunc(all, func(r race) bool { return r.lead() == 0 })
	slices.SortStableFunc(all, func(a, b race) int { return cmp.Compare(b.lead(), a.lead()) })
	losses := slices.DeleteFunc(slices.Clone(all), func(r race) bool { return r.lead() >= 1 })
	text := fmt.Sprintf("`tuned` is slower than the best peer in %d of [%d cases](%s#against-other-kernels). These are its best, median and worst:\n\n",
		len(losses), len(all), benchmarks) + "| Layer | Formats | Rows | Best peer | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|\n"
	for _, workload := range []string{"gemv", "moe"} {
		own := slices.DeleteFunc(slices.Clone(all), func(r race) bool { return r.tuned.Workload != workload })
		for i, r := range own {
			if best := r.best(); i == 0 || i == len(own)/2 || i == len(own)-1 {
				text += r.line(fmt.Sprintf("%s `%s`", micros(best), best.Variant))
			}
		}
	}
	return text, err
}
