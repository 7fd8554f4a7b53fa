package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/fileio/atomicfile"
	"github.com/fp4bench/fp4bench/internal/testutil/resulttest"
)

func TestASavedCaseSurvivesEditsToTheOthers(t *testing.T) {
	r := measurer{tool: filepath.Join(t.TempDir(), "absent"), folder: t.TempDir(), failed: map[string]error{}}
	saved := runsOf("moe --peer all --tokens 16\n")[0]
	if err := atomicfile.Write(r.path(saved), resulttest.File(resulttest.Row(1, "tuned", 6_000)).Write); err != nil {
		t.Fatal(err)
	}
	runs := runsOf("# a comment\ngemv --peer all\n\nmoe --peer all --tokens 16  # another\n")
	if len(runs) != 2 {
		t.Fatalf("got %v", runs)
	}
	if all, err := r.measure(runs[1:]); err != nil || all.rows(saved.name)[0].MedianNS != 6_000 {
		t.Errorf("the saved case gave %v, %v", all, err)
	}
	if _, err := r.measure(runs); err == nil || !strings.Contains(err.Error(), "fp4bench gemv --peer all") {
		t.Errorf("the new case, with no tool to measure it, gave %v", err)
	}
}

func TestEachPeerIsCompiledOnce(t *testing.T) {
	var got []string
	for _, m := range append(runsOf("moe --peer all --tokens 16"), measurement{"cast", "fp4bench cast"}) {
		for _, one := range m.compilations() {
			got = append(got, one.command)
		}
	}
	if want := []string{"fp4bench moe --peer pytorch --tokens 16 --profile", "fp4bench moe --peer humming --tokens 16 --profile"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
