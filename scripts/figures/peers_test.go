package main

import (
	"os"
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
		row("64", "tuned", result.OK, 8000), row("64", "a", result.Wrong, 0),
	)}.rows("peers")
	want := "| `gemv` | Formats | Rows | `a` 1.0 | `b` 1.0 | `tuned` | Speedup |\n|---|---|--:|--:|--:|--:|--:|\n" +
		"| 8×4 | `int4` | 1 | 3.00 | imprecise | 2.00 (50.0%) | 1.50× |\n| 8×4 | `int4` | 16 | - | 4.00 | 5.00 (20.0%) | **0.80×** |\n" +
		"| 8×4 | `int4` | 64 | wrong | - | 8.00 (12.5%) | - |\n"
	if got := peersTable(all); got != want {
		t.Errorf("got\n%s", got)
	}
	if got := peersHeadline(want); !strings.Contains(got, "in 1 of [2 cases]") || !strings.Contains(got, "| `gemv` 8×4 | `int4` | 16 | 4.00 `b` | 5.00 | **0.80×** |") {
		t.Errorf("got\n%s", got)
	}
}

func TestTheReadmeAgreesWithThePeersTables(t *testing.T) {
	t.Chdir("../..")
	page, err := os.ReadFile(readme)
	if err != nil {
		t.Fatal(err)
	}
	chosen, err := blocksNamed([]string{"peers-headline"})
	if err != nil {
		t.Fatal(err)
	}
	if rewritten, err := chosen[0].within(string(page), nil); err != nil || rewritten != string(page) {
		t.Errorf("run scripts/figures peers-headline, which needs no GPU (%v)", err)
	}
}
