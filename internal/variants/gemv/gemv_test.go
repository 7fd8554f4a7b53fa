package gemv

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/kernels"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func TestOneHotRowsTouchEveryGroupAndEveryOffsetInAKTile(t *testing.T) {
	for _, c := range edgeCases(false) {
		if c.Text("data") != oneHot {
			continue
		}
		p := &problem{shape: shapeOf(c), data: oneHot}
		a, groups, places := p.specialActivations()["a"], map[int64]bool{}, map[int64]bool{}
		for i := range p.batch * p.K {
			if p.DType.Value(a, i) != 0 {
				groups[i%p.K/p.Group], places[i%p.K%kernels.TileK] = true, true
			}
		}
		if int64(len(groups)) != p.Groups() || len(places) != kernels.TileK {
			t.Errorf("%s touches %d groups and %d places", c, len(groups), len(places))
		}
	}
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	faults := map[string]struct {
		input string
		alter func([]byte)
	}{
		"no fault":              {"scales", func([]byte) {}},
		"one group's scale":     {"scales", func(scales []byte) { scales[2*(3*24+5)] ^= 0x40 }},
		"zero point off by one": {"qzeros", func(zeros []byte) { zeros[4*7] ^= 0x10 }},
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		// On random activations, atomic's rounding noise can hide these faults, so it gets one-hot ones.
		for variant, data := range map[string]string{"tuned": "", "dense": "", "atomic": oneHot} {
			c := benchtest.Case(t, Workload, "shape", "1216x24", "batch", "64")
			c.Params = append(c.Params, sweep.P("data", data))
			for name, fault := range faults {
				request := benchtest.Request(t, Workload, c, variant)
				request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.Misreading(dev, fault.input, fault.alter))
				row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]
				if row.Status != result.Skipped && (row.Status == result.Wrong) == (name == "no fault") {
					t.Errorf("%s with %s is %s %s", variant, name, row.Status, row.Reason)
				}
			}
		}
	})
}

func TestOneWrongElementAndAnUnwrittenTailAreCaught(t *testing.T) {
	c := benchtest.Case(t, Workload, "shape", "1024x72", "dtype", "bf16")
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, value := range []byte{0x42, 0xff} { // 48.5, and the poison
			request := benchtest.Request(t, Workload, c, "atomic", "tuned")
			for i, v := range request.Variants {
				request.Variants[i] = benchtest.Tamper(v, benchtest.After(func(b device.Buffers) error {
					return dev.Set(b["output"].Slice(2*71, 2), value)
				}))
			}
			for _, row := range benchtest.Run(t, dev, bench.Options{Verify: true}, request) {
				if row.Status != result.Wrong || !strings.Contains(row.Reason, "1 of 72 elements differ, first at index 71") {
					t.Errorf("%s is %s: %s", row.Variant, row.Status, row.Reason)
				}
			}
		}
	})
}

func TestOneGroupEqualsAGroupOfK(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		_, whole := benchtest.Dump(t, dev, Workload, benchtest.Case(t, Workload, "shape", "256x40", "group-size", "-1"), "tuned")
		_, sized := benchtest.Dump(t, dev, Workload, benchtest.Case(t, Workload, "shape", "256x40", "group-size", "256"), "tuned")
		if first := tensor.F16.Value(whole["output"], 0); !bytes.Equal(whole["output"], sized["output"]) || first == 0 || math.IsNaN(float64(first)) {
			t.Errorf("got %x and %x", whole["output"], sized["output"])
		}
	})
}
