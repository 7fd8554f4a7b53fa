package suite

import (
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

func TestTheDefaultSuiteCoversEveryWorkload(t *testing.T) {
	for _, cpu := range []bool{true, false} {
		requests, err := Requests(Default(registry.Workloads, cpu), cpu)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range RowNames(requests...) {
			if strings.HasSuffix(name, "/dense") || strings.Contains(name, "/cublaslt") {
				t.Errorf("%s runs a library's kernel", name)
			}
		}
		for _, w := range registry.Workloads {
			if !slices.ContainsFunc(requests, func(r bench.Request) bool { return r.Workload.Name == w.Name }) {
				t.Errorf("%s has no case with cpu=%v", w.Name, cpu)
			}
		}
	}
}

func TestOnlyAFlagsDefaultIsImplied(t *testing.T) {
	implied := Defaults(registry.Workloads)
	for pair, want := range map[[2]string]bool{
		{"dtype", "bf16"}: true, {"size", "268435456"}: true, {"size", "1048576"}: true, {"unheard-of", "x"}: true,
		{"dtype", "f32"}: false, {"input", "a.safetensors"}: false,
	} {
		if implied("cast", pair[0], pair[1]) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}
