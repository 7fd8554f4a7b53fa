package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// standing is a line of a peers' table, cut down to its best peer.
type standing struct {
	workload, line string
	ratio          float64
	loses          bool
}

// standings reads the page and not the results, as the peers' tables are seldom all measured at once.
func standings(page string) (all []standing) {
	var header []string
	for line := range strings.Lines(page) {
		cells := strings.Split(strings.Trim(line, "| \n"), " | ")
		switch {
		case !strings.HasPrefix(line, "|"):
			header = nil
		case strings.HasSuffix(line, "| `tuned` | Speedup |\n"):
			header = cells
		case len(cells) == len(header) && cells[len(cells)-1] != "-":
			all = append(all, standingOf(header, cells))
		}
	}
	return all
}

// standingOf takes peersTable's cells: layer, formats, rows, each peer, tuned and the speedup.
func standingOf(header, cells []string) standing {
	firstWord := func(cell string) string { return strings.Fields(cell)[0] }
	peer, best := "", 0.0
	for i := 3; i < len(cells)-2; i++ {
		if micros, err := strconv.ParseFloat(cells[i], 64); err == nil && (peer == "" || micros < best) {
			peer, best = cells[i]+" "+firstWord(header[i]), micros
		}
	}
	ours, speedup := firstWord(cells[len(cells)-2]), cells[len(cells)-1]
	micros, _ := strconv.ParseFloat(ours, 64) // digits wrote it
	line := fmt.Sprintf("| %s %s | %s | %s | %s | %s | %s |\n", header[0], cells[0], cells[1], cells[2], peer, ours, speedup)
	return standing{header[0], line, best / micros, strings.HasPrefix(speedup, "**")}
}

// peersHeadline has each workload's best and worst case, so that it cannot flatter.
func peersHeadline(page string) string {
	all := standings(page)
	slices.SortStableFunc(all, func(a, b standing) int {
		return cmp.Or(cmp.Compare(a.workload, b.workload), cmp.Compare(b.ratio, a.ratio))
	})
	losses, lines := 0, ""
	for i, s := range all {
		if s.loses {
			losses++
		}
		if i == 0 || i == len(all)-1 || all[i-1].workload != all[i+1].workload {
			lines += s.line
		}
	}
	return fmt.Sprintf("`tuned` loses to a peer in %d of [%d cases](%s#against-other-kernels). Its best and worst:\n\n", losses, len(all), benchmarks) +
		"| Layer | Formats | Rows | Best peer | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|\n" + lines
}
