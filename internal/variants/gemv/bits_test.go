package gemv

import (
	"math"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// dispatching is a kernel that splits K in two up to one batch size, and rounds its weights to the dtype from another.
type dispatching struct{ splitsUpTo, roundsFrom int64 }

func (k dispatching) on(s shape) func(tensor.Host) {
	return func(h tensor.Host) {
		a := s.decodeActivations(h)
		s.EachColumn(h, func(c quant.Column) {
			weights := make([]float32, s.K)
			for i := range s.K {
				if weights[i] = c.Levels[i] * c.Scales[i/s.Group]; s.batch >= k.roundsFrom {
					weights[i] = s.DType.Round(weights[i])
				}
			}
			for row := range s.batch {
				var partials [2]float32
				for i, weight := range weights {
					split := 0
					if s.batch <= k.splitsUpTo {
						split = 2 * i / len(weights)
					}
					partials[split] += a[row*s.K+int64(i)] * weight
				}
				s.DType.SetValue(h["output"], row*s.N+c.Index, partials[0]+partials[1])
			}
		})
	}
}

func TestVerifySeesSplitKAndWeightsRoundedInLargeBatches(t *testing.T) {
	c := withData(benchtest.Case(t, Workload, "shape", "512x64", "batch", "70"), hard.FirstRow)
	for k, want := range map[dispatching]bool{{0, math.MaxInt64}: true, {1, math.MaxInt64}: false, {16, math.MaxInt64}: false, {0, 257}: false} {
		v := benchtest.UserKernel(workload.Claims{}, func(*workload.Plan) {})
		plansOf := v.Plans
		v.Plans = func(p workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
			plans, err := plansOf(p, c, dev)
			plans[0].Run = device.OnCPU(k.on(shapeOf(c)))
			return plans, err
		}
		row := benchtest.Run(t, device.NewCPU(), bench.Options{Verify: true}, bench.Request{Workload: Workload, Case: c, Variants: []workload.Variant{v}})[0]
		if row.Status != result.OK {
			t.Fatalf("%+v is %s: %s", k, row.Status, row.Reason)
		}
		if *row.BatchInvariant != want {
			t.Errorf("%+v is reported as batch-invariant: %t", k, *row.BatchInvariant)
		}
	}
}
