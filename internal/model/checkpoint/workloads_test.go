package checkpoint_test

import (
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/ffn"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
)

// relativeError is RMS(got - want) / RMS(want).
func relativeError(got func(i int) float64, want []float64) float64 {
	var signal, noise float64
	for i, x := range want {
		signal, noise = signal+x*x, noise+(got(i)-x)*(got(i)-x)
	}
	return math.Sqrt(noise / signal)
}

// dumpError compares a dump's output with the product of its activations and the layer's weights, in the checkpoint's
// order of K.
func dumpError(t *testing.T, dump map[string][]byte, dtype tensor.DType, l *checkpoint.Layer) float64 {
	t.Helper()
	values, rows := valuesOf(t, l), int64(len(dump["a"]))/dtype.Size()/l.K
	want := make([]float64, rows*l.N)
	for i := range rows * l.N {
		for k := range l.K {
			want[i] += float64(dtype.Value(dump["a"], i/l.N*l.K+k)) * float64(values[i%l.N*l.K+k])
		}
	}
	return relativeError(func(i int) float64 { return float64(dtype.Value(dump["output"], int64(i))) }, want)
}

func TestEveryVariantOfGemvGetsTheTrueValues(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for folder, layers := range expectedDigests(t) {
			for name := range layers {
				l := layerOf(t, sample(folder), name)
				if !l.IsQuantised() {
					continue
				}
				c := benchtest.Case(t, gemv.Workload, "checkpoint", sample(folder), "layer", name, "batch", "3", "act-quant", "none")
				dtype := tensor.FromFlag(c.Text("dtype"))
				for _, variant := range gemv.Workload.VariantNames() {
					if (variant == "dense" || variant == "cublaslt") && benchtest.Run(t, dev, bench.Options{Verify: true}, benchtest.Request(t, gemv.Workload, c, variant))[0].Status == result.Skipped {
						continue
					}
					row, dump := benchtest.Dump(t, dev, gemv.Workload, c, variant)
					if off := dumpError(t, dump, dtype, l); row.Status != result.OK || !(off < 3*dtype.Roundoff()) {
						t.Errorf("%s on %s is %s, and off by %g: %s", variant, c, row.Status, off, row.Reason)
					}
				}
			}
		}
	})
}

func TestASixteenBitLayerIsQuantisedToTheFormatAskedFor(t *testing.T) {
	const name = "model.layers.0.mlp.down_proj"
	l := layerOf(t, sample("bf16-sharded"), name)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for format, about := range map[string]float64{"int2": 0.5, "int4": 0.13, "int8": 0.008, "nvfp4": 0.095, "mxfp4": 0.12, "fp8": 0.027, "fp8-channel": 0.027, "mxfp8": 0.03} {
			c := benchtest.Case(t, gemv.Workload, "checkpoint", sample("bf16-sharded"), "layer", name, "weights", format, "batch", "8")
			row, dump := benchtest.Dump(t, dev, gemv.Workload, c, "tuned")
			if off := dumpError(t, dump, tensor.BF16, l); row.Status != result.OK || !(off > about/1.3 && off < about*1.3) {
				t.Errorf("%s is %s, and off by %g: %s", c, row.Status, off, row.Reason)
			}
		}
	})
}

func TestFFNGetsGateThenUpThenDown(t *testing.T) {
	const name = "model.layers.0.mlp"
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for folder, allowed := range map[string]float64{"fp8-block": 0, "bf16-sharded": 0.03} {
			f, err := open(t, sample(folder)).FFN(name)
			benchtest.Must(t, err)
			c := benchtest.Case(t, ffn.Workload, "checkpoint", sample(folder), "layer", name, "stage", "full")
			for _, row := range benchtest.Run(t, dev, bench.Options{Verify: true}, benchtest.Request(t, ffn.Workload, c)) {
				if row.Broken() || row.Variant == "tuned" && row.Status != result.OK {
					t.Errorf("%s on %s is %s: %s", row.Variant, c, row.Status, row.Reason)
				}
			}
			_, dump := benchtest.Dump(t, dev, ffn.Workload, c, "tuned")
			dumped := func(name string, k, n int64) []float32 {
				shape := quant.Shape{K: k, N: n, Format: quant.FP8, Group: quant.FP8Block}
				return dequantise(&checkpoint.Weights{Shape: shape, Tensors: tensor.Host{"codes": dump[name], "scales": dump[name+"_scales"]}})
			}
			got := slices.Concat(dumped("w", f.Hidden, 2*f.Inter), dumped("w_down", f.Inter, f.Hidden))
			var want []float64
			for _, x := range slices.Concat(valuesOf(t, f.Gate), valuesOf(t, f.Up), valuesOf(t, f.Down)) {
				want = append(want, float64(x))
			}
			if off := relativeError(func(i int) float64 { return float64(got[i]) }, want); !(off <= allowed) {
				t.Errorf("%s: the weights are off by %g", folder, off)
			}
		}
	})
}
