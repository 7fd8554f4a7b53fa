package ffn

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func TestReferenceFollowsTheDocumentedLayouts(t *testing.T) {
	p := &problem{shape: shape{m: 2, hidden: 256, inter: 128, activation: silu}}
	host := tensor.NewHost(p.Inputs()...)
	const one, two = 0x38, 0x40
	host["a"][256+130] = two                                    // row 1, in the second block of K
	host["w"][5*256+130], host["w"][(128+5)*256+130] = one, two // gate row 5 and up row 5
	copy(tensor.View[float32](host["a_scales"]), []float32{9, 9, 9, 0.5})
	copy(tensor.View[float32](host["w_scales"]), []float32{9, 3, 9, 4})
	want := make([]float64, 2*128)
	want[128+5] = 3 / (1 + math.Exp(-3)) * 8
	dev, sources := device.NewCPU(), device.Buffers{}
	p.dev = dev
	for _, spec := range slices.Concat(p.Inputs(), p.Kept(1)) {
		b, err := dev.Alloc(spec.Bytes())
		benchtest.Must(t, err)
		sources[spec.Name] = b
	}
	benchtest.Must(t, device.Upload(dev, sources, host))
	name, err := reference{problem: p, sources: sources, rows: p.m}.run(0)
	benchtest.Must(t, err)
	for i, got := range check.ViewExpected(sources[name].Bytes()) {
		if got.Value != want[i] {
			t.Errorf("output %d is %v, want %v", i, got.Value, want[i])
		}
	}
}

func TestFusedAndUnfusedGiveTheSameBytes(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, m := range []string{"5", "8", "16"} {
			c := benchtest.Case(t, Workload, "m", m, "hidden", "1280", "inter", "384")
			_, unfused := benchtest.Dump(t, dev, Workload, c, "unfused")
			row, fused := benchtest.Dump(t, dev, Workload, c, "fused")
			if differing, checked := row.Metrics["bytes_unlike_unfused"]; !checked || differing != 0 || !bytes.Equal(fused["output"], unfused["output"]) {
				t.Errorf("m = %s: %s %s", m, row.Status, row.Reason)
			}
		}
	})
}

func tampered(t *testing.T, dev device.Device, c sweep.Case, variant string, change func(*workload.Plan)) result.Row {
	request := benchtest.Request(t, Workload, c, variant)
	request.Variants[0] = benchtest.Tamper(request.Variants[0], change)
	return benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]
}

func TestFusedIsWrongWhenOnlyAHalfDiffersFromUnfused(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		row := tampered(t, dev, benchtest.Case(t, Workload), "fused", benchtest.After(func(b device.Buffers) error {
			return dev.Set(b["gate_up"].Slice(3, 1), 0x7f)
		}))
		if row.Status != result.Wrong || !strings.Contains(row.Reason, "differ from unfused") {
			t.Errorf("%s: %s", row.Status, row.Reason)
		}
	})
}

func TestNoPassAllocates(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, variant := range []string{"unfused", "fused", "tuned"} {
			row := tampered(t, dev, benchtest.Case(t, Workload, "stage", fullStage), variant, func(plan *workload.Plan) {
				run := plan.Run
				plan.Run = func(b device.Buffers) error {
					grown, err := dev.Meter().Peak(func() error { return run(b) })
					if grown != 0 {
						t.Errorf("%s allocated %d bytes", variant, grown)
					}
					return err
				}
			})
			if row.Status != result.OK {
				t.Errorf("%s is %s: %s", variant, row.Status, row.Reason)
			}
		}
	})
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	faults := map[string]struct {
		input string
		alter func([]byte)
	}{
		"no fault":          {"w", func([]byte) {}},
		"one block's scale": {"w_scales", func(scales []byte) { tensor.View[float32](scales)[1] *= 2 }},
		"swapped scales":    {"w_scales", func(scales []byte) { slices.Reverse(tensor.View[float32](scales)) }},
		"a row of weights":  {"w", func(w []byte) { clear(w[:256*16]) }},
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, stage := range []string{gateUpStage, fullStage} {
			c := benchtest.Case(t, Workload, "hidden", "256", "inter", "256", "stage", stage)
			for name, fault := range faults {
				if row := tampered(t, dev, c, "tuned", benchtest.Misreading(dev, fault.input, fault.alter)); (row.Status == result.Wrong) == (name == "no fault") {
					t.Errorf("%s with %s is %s %s", stage, name, row.Status, row.Reason)
				}
			}
			for _, value := range []byte{0x42, 0xff} { // 48.5, and the poison
				row := tampered(t, dev, c, "tuned", benchtest.After(func(b device.Buffers) error {
					return dev.Set(b["output"].Slice(2*2047, 2), value)
				}))
				if row.Status != result.Wrong || !strings.Contains(row.Reason, "1 of 2048 elements differ, first at index 2047") {
					t.Errorf("%s with a last element of %x is %s: %s", stage, value, row.Status, row.Reason)
				}
			}
		}
	})
}
