package main

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestThePeersTablesShowLossesAndRankOnlyRightRows(t *testing.T) {
	row := func(batch, variant string, status result.Status, ns float64) result.Row {
		r := result.Row{Workload: "gemv", Case: batch, Variant: variant, Status: status, Timing: result.Timing{MedianNS: ns}}
		r.Params = map[string]string{"k": "8", "n": "4", "batch": batch, "weights": "int4"}
		if variant != "tuned" {
			r.LibraryVersion = "1.0"
		}
		return r
	}
	all := measured{"peers-moe": resulttest.File(), "peers-gemv": resulttest.File(
		row("1", "tuned", result.OK, 2000), row("1", "a", result.OK, 3000), row("1", "b", result.Imprecise, 1000),
		row("16", "tuned", result.OK, 5000), row("16", "b", result.OK, 4000),
	)}
	got, err := peersTable(all)
	want := "| Layer | Formats | Rows | `a` 1.0 | `b` 1.0 | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|--:|\n" +
		"| `gemv` 8×4 | `int4` | 1 | 3.00 | imprecise | 2.00 | 1.50× |\n| `gemv` 8×4 | `int4` | 16 | - | 4.00 | 5.00 | **0.80×** |\n"
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	got, err = peersHeadline(all)
	if err != nil || !strings.Contains(got, "in 1 of [2 cases]") || !strings.Contains(got, "| 16 | 4.00 `b` | 5.00 | **0.80×** |") {
		t.Errorf("got %v and\n%s", err, got)
	}
}
