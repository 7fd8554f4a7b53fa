package gemv

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func TestOnlyDenseRunsUnquantisedWeightsAndIsChecked(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, dtype := range dtypes {
			c := benchtest.Case(t, Workload, "shape", "320x24", "batch", "2", "weights", unquantised, "dtype", dtype)
			rows := benchtest.Run(t, dev, benchtest.Quick(), benchtest.Request(t, Workload, c))
			if rows[0].Status != result.Skipped || rows[2].Status != result.Skipped || rows[1].BytesMoved != 2*(320*24+2*320+2*24) {
				t.Errorf("got %+v", rows)
			}
			if rows[1].Status == result.Skipped && dev.Info().Kind != result.CPU {
				t.Skip(rows[1].Reason)
			}
			request := benchtest.Request(t, Workload, c, dense)
			request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.Misreading(dev, "w", func(w []byte) { clear(w[:64]) }))
			if misread := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; rows[1].Status != result.OK || misread.Status != result.Wrong {
				t.Errorf("%s is %s, and %s with some weights lost: %s", c, rows[1].Status, misread.Status, rows[1].Reason)
			}
		}
	})
}
