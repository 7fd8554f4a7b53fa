package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestABlockReplacesOnlyItself(t *testing.T) {
	all := measured{"cast": resulttest.File(resulttest.Row(1, "plain", 12_345), resulttest.Row(1, "tuned", 6_000), resulttest.Row(2, "tuned", 2_389_400))}
	all["cast"].Device = result.Device{Name: "Example GPU", Driver: "1.0"}
	all["cast"].Warnings = []string{"it was hot"}
	b := block{name: "demo", shows: []string{"cast"}, text: func(m measured) (string, error) {
		return m.rows("cast").table("Size", "{size}", variants("tuned")...)
	}}
	got, err := b.within("before\n"+b.start()+"\nstale\n"+blockEnd+"\nafter\n"+blockEnd, all)
	want := "before\n" + b.start() + "\n```sh\n# Example GPU, driver 1.0\nfp4bench cast\n# warning: it was hot\n```\n\n" +
		"| Size | `tuned` |\n|---|--:|\n| 1 | 6.00 |\n| 2 | 2389 |\n" + blockEnd + "\nafter\n" + blockEnd
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	if _, err := b.within("no comments", all); err == nil {
		t.Error("a page without the block was accepted")
	}
	if _, err := all.rows("cast").table("Size", "{size}", variants("plain")...); err == nil {
		t.Error("a table with a gap was accepted")
	}
}

func TestThePagesAndTheBlocksAgree(t *testing.T) {
	t.Chdir("../..")
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md") {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		unwritten := strings.Count(string(content), "\n"+blockEnd)
		for _, b := range blocks {
			if b.page != filepath.ToSlash(page) {
				continue
			}
			unwritten--
			if !strings.Contains(string(content), b.start()) {
				t.Errorf("%s lacks %s", page, b.start())
			}
		}
		if unwritten != 0 {
			t.Errorf("%s has %d blocks that nothing writes", page, unwritten)
		}
	}
}

func TestTheBlocksAndTheMeasurementsAgree(t *testing.T) {
	var needed []string
	for _, b := range blocks {
		needed = slices.Concat(needed, b.shows, b.alsoReads)
	}
	slices.Sort(needed)
	if known := slices.Sorted(slices.Values(namesOf(measurements))); !slices.Equal(slices.Compact(needed), known) {
		t.Errorf("the blocks need %v, and the measurements are %v", needed, known)
	}
}

func TestTablesAreChosenByName(t *testing.T) {
	chosen, err := blocksNamed([]string{"quantize", "gemv"})
	if err != nil || len(chosen) != 2 || !slices.Equal(namesOf(chosen[1].needs()), []string{"gemv", "gemv-prefill"}) {
		t.Errorf("got %v, %v", chosen, err)
	}
	if _, err := blocksNamed([]string{"gemm"}); err == nil {
		t.Error("an unknown table was accepted")
	}
}

func TestEveryBenchmarkShowsItsCommand(t *testing.T) {
	for _, b := range blocks {
		if b.page == benchmarks && len(b.shows) == 0 {
			t.Errorf("%s shows no command or GPU", b.name)
		}
	}
}

func TestTheReferencesTableHasALineForEachDump(t *testing.T) {
	dump := result.Row{Workload: "ffn", Variant: "recomputed", Params: map[string]string{"flags": "--m 8"}}
	dump.Metrics = map[string]float64{"equal": 0.9998, "relative": 9.4e-6}
	raced := resulttest.Row(1, "pytorch-int4", 6_000)
	got, err := referencesTable(measured{"pytorch": resulttest.File(raced, dump)})
	want := "| Case | Equal outputs | Relative error |\n|---|--:|--:|\n| `ffn --m 8` | 99.98% | 9.4e-06 |\n"
	if got != want || err != nil {
		t.Errorf("got %v and\n%s", err, got)
	}
	if _, err := referencesTable(measured{"pytorch": resulttest.File(raced)}); err == nil {
		t.Error("a run with no dump was accepted")
	}
}
