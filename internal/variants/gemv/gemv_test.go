package gemv

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/bench"
	"github.com/fp4bench/fp4bench/internal/benchtest"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func TestReferenceFollowsTheDocumentedLayouts(t *testing.T) {
	integers := shape{k: 34, n: 2, batch: 1, weights: "int4", bits: 4, group: 32, dtype: tensor.F16}
	host := variants.NewHost(integers.weightTensors()...)
	tensor.View[uint32](host["qweight"])[1] = 0xf0000093 // column 1: k = 0, 1 and 7
	tensor.View[uint32](host["qweight"])[9] = 0x00000070 // column 1: k = 33
	tensor.View[uint32](host["qzeros"])[1] = 0x52        // groups 0 and 1
	tensor.F16.SetValue(host["scales"], 1, 0.5)
	tensor.F16.SetValue(host["scales"], 3, 4)
	column := make([]float64, 34)
	referenceColumn(integers, host, 1, column)
	if got, want := []float64{column[0], column[1], column[7], column[32], column[33]}, []float64{0.5, 3.5, 6.5, -20, 8}; !slices.Equal(got, want) {
		t.Errorf("int4: got %v, want %v", got, want)
	}

	fp4 := shape{k: 32, n: 2, batch: 1, weights: "nvfp4", bits: 4, group: 16, dtype: tensor.F16}
	host = variants.NewHost(fp4.weightTensors()...)
	host["codes"][16+8], host["scales"][3] = 0xf1, 0x01 // column 1: k = 16 and 17, under the smallest subnormal
	tensor.F32.SetValue(host["global_scale"], 0, 512)
	if referenceColumn(fp4, host, 1, column); column[16] != 0.5 || column[17] != -6 {
		t.Errorf("nvfp4: got %v and %v", column[16], column[17])
	}
}

func TestOneHotRowsTouchEveryGroupAndEveryPlaceInAStep(t *testing.T) {
	for _, c := range edgeCases(false) {
		if c.Text("data") != oneHot {
			continue
		}
		p := &problem{shape: shapeOf(c), data: oneHot}
		a, groups, places := p.synthesise()["a"], map[int64]bool{}, map[int64]bool{}
		for i := range p.batch * p.k {
			if p.dtype.Value(a, i) != 0 {
				groups[i%p.k/p.group], places[i%p.k%stepK] = true, true
			}
		}
		if int64(len(groups)) != p.groups() || len(places) != stepK {
			t.Errorf("%s touches %d groups and %d places", c, len(groups), len(places))
		}
	}
}

// misread solves the problem on the host from changed inputs, as a kernel that misreads them would.
func misread(dev device.Device, c variants.Case, change func(variants.Host)) func(*variants.Plan) {
	p := &problem{shape: shapeOf(c), data: c.Text("data")}
	host := p.synthesise()
	change(host)
	return benchtest.Writing(dev, p.dtype, newReference(p.shape, host).sums)
}

func TestPlantedFaultsAreCaught(t *testing.T) {
	faults := map[string]func(variants.Host){
		"no fault":              func(variants.Host) {},
		"one group's scale":     func(h variants.Host) { h["scales"][2*(3*24+5)] ^= 0x40 },
		"zero point off by one": func(h variants.Host) { h["qzeros"][4*7] ^= 0x10 },
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		// Atomic's own noise can hide these on random activations, which is what one-hot ones are for.
		for variant, data := range map[string]string{"tuned": "", "dense": "", "atomic": oneHot} {
			c := benchtest.Case(t, Workload, "shape", "1216x24", "batch", "64")
			c.Params = append(c.Params, variants.P("data", data))
			for name, fault := range faults {
				request := benchtest.Request(t, Workload, c, variant)
				request.Variants[0] = benchtest.Tamper(request.Variants[0], misread(dev, c, fault))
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
				request.Variants[i] = benchtest.Tamper(v, benchtest.After(func(b variants.Buffers) error {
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

func TestTunedGivesTheSameBitsOnEveryRun(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		extents := "256x40"
		if dev.Info().Kind == result.CUDA {
			extents = "4096x9000"
		}
		outputs := map[string]bool{}
		request := benchtest.Request(t, Workload, benchtest.Case(t, Workload, "shape", extents, "batch", "5"), "tuned")
		request.Variants[0] = benchtest.Tamper(request.Variants[0], func(plan *variants.Plan) {
			run := plan.Run
			plan.Run = func(b variants.Buffers) error {
				for range 100 {
					benchtest.Must(t, run(b))
					output, err := device.Download(dev, b["output"])
					benchtest.Must(t, err)
					outputs[string(output)] = true
				}
				return nil
			}
		})
		if row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]; row.Status != result.OK || len(outputs) != 1 {
			t.Errorf("%s, with %d different outputs", row.Status, len(outputs))
		}
	})
}

// The edge cases are small, so they reach only some of the kernels that a GPU can choose from.
func TestEveryTunedKernelIsRight(t *testing.T) {
	gpu := benchtest.GPU(t)
	kernels := map[string]bool{}
	for _, size := range []struct{ tilesPerSM, batch int }{{1, 3}, {8, 8}, {1, 9}, {4, 16}, {11, 13}, {3, 40}} {
		// K ends in half a step and N in part of a tile, and some warps take several steps.
		extents := fmt.Sprintf("%dx%d", 2368/(1+size.tilesPerSM/4)/128*128+64, size.tilesPerSM*gpu.Info().Processors*tileColumns-21)
		cases, err := Workload.Expand(map[string]string{
			"shape": extents, "batch": fmt.Sprint(size.batch), "dtype": "f16,bf16",
			"weights": "int2,int4,int8,nvfp4,mxfp4", "group-size": "32,64,256",
		}, false)
		benchtest.Must(t, err)
		for _, c := range cases {
			if row := benchtest.Run(t, gpu, bench.Options{Verify: true}, benchtest.Request(t, Workload, c, "tuned"))[0]; row.Status != result.OK {
				t.Errorf("%s is %s: %s", c, row.Status, row.Reason)
			}
			launch, err := (&problem{shape: shapeOf(c)}).chooseLaunch(gpu)
			benchtest.Must(t, err)
			kernels[launch.Kernel.Name] = true
		}
	}
	// For each dtype, eight formats have six kernels and the three 8-bit ones have four.
	if len(kernels) != 2*(8*6+3*4) {
		t.Errorf("reached %d kernels", len(kernels))
	}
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
