package gemv

import (
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func TestActOrderIsGatheredInEveryTimedPass(t *testing.T) {
	c := benchtest.Case(t, Workload, "shape", "330x40", "batch", "3", "act-order", "yes")
	swap := func(places []byte) { slices.Reverse(tensor.View[uint32](places)[:200]) }
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, row := range benchtest.Run(t, dev, benchtest.Quick(), benchtest.Request(t, Workload, c, "atomic", "tuned")) {
			if row.Status != result.OK {
				t.Errorf("%s is %s: %s", row.Variant, row.Status, row.Reason)
			}
		}
		request := benchtest.Request(t, Workload, c, "tuned")
		request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.Misreading(dev, order, swap))
		if row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; row.Status != result.Wrong {
			t.Errorf("another order is %s", row.Status)
		}
	})
}
