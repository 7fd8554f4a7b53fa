package device_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
)

// This test asks the driver, which also sees what the meter cannot: CUDA graphs, events and the libraries' memory.
func TestFiftyCasesLeakNoGPUMemory(t *testing.T) {
	if os.Getenv(benchtest.RequireGPU) == "" {
		t.Skip("needs a GPU to itself, as " + benchtest.RequireGPU + " promises")
	}
	gpu := benchtest.GPU(t)
	freeAfter := func(rounds int) int64 {
		for round := range rounds {
			extent := fmt.Sprint(2048 + 128*(round%2))
			flags := map[string][]string{
				"cast": {"size", extent + "000"}, "quantize": {"size", extent + "000"},
				"gemv": {"k", extent, "n", "4096"}, "ffn": {"hidden", extent, "inter", "1024"},
				"moe": {"hidden", extent, "inter", "256", "experts", "8", "top-k", "2"},
			}
			for _, w := range registry.Workloads {
				for _, row := range benchtest.Run(t, gpu, benchtest.Quick(), benchtest.Request(t, w, benchtest.Case(t, w, flags[w.Name]...))) {
					if row.Broken() {
						t.Fatalf("%s is %s: %s", row.Name(), row.Status, row.Reason)
					}
				}
			}
		}
		free, err := gpu.FreeMemory()
		must(t, err)
		return free
	}
	// The first cases load kernels, which stay.
	const page = 2 << 20
	before := freeAfter(2)
	after := freeAfter(50 / len(registry.Workloads))
	if lost := before - after; lost > page {
		t.Errorf("%d bytes were lost", lost)
	}
}
