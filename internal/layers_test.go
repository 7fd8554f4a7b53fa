// Package internal_test holds the direction of imports.
package internal_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers is from the top down. A package may import from its own layer and from those below.
var layers = [][]string{
	{"report"}, {"run"}, {"userkernel"}, {"variants"}, {"workload"}, {"ops"}, {"model"}, {"gpu"}, {"quant"}, {"result"},
	{"tensor", "memstat", "parallel", "fileio"},
}

const prefix = "github.com/fp4bench/fp4bench/internal/"

// dependencies gives all that each package needs outside its tests, directly or not, by its path in internal.
func dependencies(t *testing.T) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		var own []string
		for path := range strings.FieldsSeq(line) {
			if name, isOwn := strings.CutPrefix(path, prefix); isOwn {
				own = append(own, name)
			}
		}
		if len(own) > 0 && !strings.HasPrefix(own[0], "testutil/") {
			all[own[0]] = own[1:]
		}
	}
	return all
}

func layerOf(name string) int {
	folder, _, _ := strings.Cut(name, "/")
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, folder) })
}

func TestImportsPointDown(t *testing.T) {
	for name, needs := range dependencies(t) {
		if layerOf(name) < 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, other := range needs {
			if layerOf(other) < layerOf(name) {
				t.Errorf("%s needs %s, which is above it", name, other)
			}
		}
	}
}

func TestReportsAndPlannersReachNoDriver(t *testing.T) {
	all := dependencies(t)
	if !slices.Contains(all["run/bench"], "gpu/cuda") {
		t.Fatal("the driver's package has moved")
	}
	for name, needs := range all {
		folder, _, _ := strings.Cut(name, "/")
		if slices.Contains([]string{"report", "ops", "model"}, folder) && slices.Contains(needs, "gpu/cuda") {
			t.Errorf("%s reaches the driver", name)
		}
	}
}
