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
		r.Params, r.FloorNS = map[string]string{"k": "8", "n": "4", "batch": batch, "weights": "int4"}, 1000
		if variant != "tuned" {
			r.LibraryVersion = "1.0"
		}
		return r
	}
	all := measured{"peers": resulttest.File(
		row("1", "tuned", result.OK, 2000), row("1", "a", result.OK, 3000), row("1", "b", result.Imprecise, 1000),
		row("16", "tuned", result.OK, 5000), row("16", "b", result.OK, 4000),
	)}.rows("peers")
	want := "| `gemv` | Formats | Rows | `a` 1.0 | `b` 1.0 | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|--:|\n" +
		"| 8×4 | `int4` | 1 | 3.00 | imprecise | 2.00 (50.0%) | 1.50× |\n| 8×4 | `int4` | 16 | - | 4.00 | 5.00 (20.0%) | **0.80×** |\n"
	if got := peersTable("gemv", all); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := peersHeadline(all); !strings.Contains(got, "in 1 of [2 cases]") || !strings.Contains(got, "| `gemv` 8×4 | `int4` | 16 | 4.00 `b` | 5.00 | **0.80×** |") {
		t.Errorf("got\n%s", got)
	}
}
