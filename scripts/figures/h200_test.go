package main

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestTheH200TablesTakeOnlyAnH200(t *testing.T) {
	row := func(workload, variant string, ns float64, params map[string]string) result.Row {
		r := result.Row{Workload: workload, Variant: variant, Params: params}
		r.MedianNS, r.FloorNS = ns, 5_000
		return r
	}
	gemv := func(batch string, ns float64) result.Row {
		return row("gemv", "tuned", ns, map[string]string{"k": "64", "n": "32", "weights": "int4", "batch": batch})
	}
	file := resulttest.File(row("cast", "original", 8_000, map[string]string{}), row("cast", "tuned", 6_250, map[string]string{}), gemv("1", 10_000), gemv("16", 20_000))
	file.Device.Name = "NVIDIA H200"
	got, err := h200Tables(measured{"h200": file})
	want := "| Workload | Baseline | `tuned` |\n|---|--:|--:|\n| `cast` | 8.00 | 6.25 (80.0%) |\n\n" +
		"| Layer | 1 | 16 |\n|---|--:|--:|\n| `gemv` 64×32 `int4` | 10.00 (50.0%) | 20.00 (25.0%) |\n"
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	file.Device.Name = "NVIDIA H100 80GB HBM3"
	if _, err := h200Tables(measured{"h200": file}); err == nil {
		t.Error("an H100's figures were accepted")
	}
}

func TestTheH200TablesRunOnlyWhenNamed(t *testing.T) {
	all, _ := blocksNamed(nil)
	if len(all) != len(blocks)-1 || slices.ContainsFunc(all, func(b block) bool { return b.name == "h200" }) {
		t.Errorf("%d of %d tables run by default", len(all), len(blocks))
	}
	if named, err := blocksNamed([]string{"h200"}); err != nil || len(named) != 1 {
		t.Errorf("got %v, %v", named, err)
	}
}
