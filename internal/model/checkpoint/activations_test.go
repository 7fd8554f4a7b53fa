package checkpoint_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/variants/moe"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
)

func widened(data []byte) []float32 {
	values := make([]float32, len(data)/2)
	tensor.BF16.Widen(values, data)
	return values
}

func product(rows, weights []float32, k int) (output []float64) {
	n := len(weights) / k
	for i := range len(rows) / k * n {
		var sum float64
		for j := range k {
			sum += float64(rows[i/n*k+j]) * float64(weights[i%n*k+j])
		}
		output = append(output, sum)
	}
	return output
}

func quantised(codec quant.ActCodec, values []float32) []float32 {
	values = slices.Clone(values)
	codec.Round(values)
	return values
}

// The library's own error is that of its y against x times our weights, so it also shows that they were read rightly.
func TestEachPresetRunsInItsOwnSchemeWithTheLibrarysError(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for folder, want := range map[string]struct {
			scheme string
			error  float64
		}{
			"fp8-block": {"fp8 fp8-block", 0.023}, "fp8-token": {"fp8-channel fp8-token", 0.024}, "fp8-tensor": {"fp8 fp8-tensor", 0.026},
			"w8a8-int8": {"int8 int8-token -1 yes", 0.015}, "w4a8-int8": {"int4 int8-token 128 yes", 0.015}, "w4a8-fp8": {"int4 fp8-token 128 yes", 0.024},
			"nvfp4": {"nvfp4 nvfp4", 0.098}, "mxfp4": {"mxfp4 mxfp4", 0.136}, "mxfp8": {"mxfp8 mxfp8", 0.025},
		} {
			path := sample("act-quant/" + folder)
			c := benchtest.Case(t, gemv.Workload, "checkpoint", path, "layer", downProj, "batch", "6")
			if got := strings.Join([]string{c.Text("weights"), c.Text("act-quant"), c.Text("group-size"), c.Text("symmetric")}, " "); strings.TrimSpace(got) != want.scheme {
				t.Fatalf("%s runs as %s", folder, c)
			}
			row, dump := benchtest.Dump(t, dev, gemv.Workload, c, "tuned")
			l := layerOf(t, path, downProj)
			weights, k, codec := valuesOf(t, l), int(l.K), source.ActQuantOf(c).Codec(dump, "a", l.K)
			output := widened(dump["output"])
			off := relativeError(func(i int) float64 { return float64(output[i]) }, product(quantised(codec, widened(dump["a"])), weights, k))
			if row.Status != result.OK || !(off < 3*tensor.BF16.Roundoff()) {
				t.Errorf("%s is %s, and off by %g: %s", c, row.Status, off, row.Reason)
			}

			forward := tensorsOf(t, path+"/forward.safetensors")
			x, y := widened(forward["x"].data), widened(forward["y"].data)
			exact, ours := product(x, weights, k), product(quantised(codec, x), weights, k)
			theirError, ourError := relativeError(func(i int) float64 { return float64(y[i]) }, exact), relativeError(func(i int) float64 { return ours[i] }, exact)
			t.Log(folder, theirError, ourError)
			if !(math.Abs(theirError/want.error-1) < 0.05 && math.Abs(ourError/theirError-1) < 0.15) {
				t.Errorf("%s: the library is off by %.4f, want %g, and we are off by %.4f", folder, theirError, want.error, ourError)
			}
		}
	})
}

func scalar(value float32) stored {
	return filled(tensor.F32, 1, 1, func(_, _ int64) float32 { return value })
}

func TestAStaticScaleIsAnInputThatMultiplies(t *testing.T) {
	for _, test := range []struct {
		sample, layer, name string
		want                float32
	}{
		{"act-quant/fp8-tensor", downProj, "input_scale", 4}, {"act-quant/fp8-tensor", downProj, "activation_scale", 4},
		{"act-quant/nvfp4", downProj, "input_global_scale", 0.25}, {"modelopt-nvfp4", kProj, "input_scale", 4},
	} {
		d := draftOf(t, test.sample)
		delete(d.tensors, test.layer+".input_scale")
		d.tensors[test.layer+"."+test.name] = scalar(4)
		c := benchtest.Case(t, gemv.Workload, "checkpoint", d.save(t), "layer", test.layer)
		if _, dump := benchtest.Dump(t, device.NewCPU(), gemv.Workload, c, "tuned"); tensor.F32.Value(dump["a_global_scale"], 0) != test.want {
			t.Errorf("%+v: got %g", test, tensor.F32.Value(dump["a_global_scale"], 0))
		}
	}
}

func TestARangePastF16sRaisesNoFalseVerdict(t *testing.T) {
	d := draftOf(t, "act-quant/fp8-tensor")
	d.tensors[downProj+".input_scale"] = scalar(517.3)
	path := d.save(t)
	c, weights := benchtest.Case(t, gemv.Workload, "checkpoint", path, "layer", downProj, "dtype", "f16"), valuesOf(t, layerOf(t, path, downProj))
	kernel := func(h tensor.Host) {
		a := make([]float32, len(h["a"])/2)
		tensor.F16.Widen(a, h["a"])
		for i, value := range product(quantised(quant.ActFP8Tensor.Codec(h, "a", 256), a), weights, 256) {
			tensor.F16.SetValue(h["output"], int64(i), float32(value))
		}
	}
	if row := benchtest.RunUserKernel(t, gemv.Workload, c, benchtest.Quick(), workload.Claims{}, kernel); row.Status != result.OK {
		t.Errorf("got %s: %s", row.Status, row.Reason)
	}
}

// expertsOf makes each projection of two experts from a sample's one layer, cut to 128 inputs.
func expertsOf(t *testing.T, name string) draft {
	t.Helper()
	d := draftOf(t, "act-quant/"+name)
	d.config = strings.Replace(d.config, "{", `{"num_experts_per_tok": 2,`, 1)
	layer := d.tensors
	d.tensors = map[string]stored{}
	for full, s := range layer {
		if len(s.shape) == 2 && s.shape[1] > 1 {
			s = stored{s.dtype, []int64{s.shape[0], s.shape[1] / 2}, s.data[:len(s.data)/2]}
		}
		for _, projection := range strings.Fields("0.gate_proj 0.up_proj 0.down_proj 1.gate_proj 1.up_proj 1.down_proj") {
			d.tensors[expertLayer+"."+projection+strings.TrimPrefix(full, downProj)] = s
		}
	}
	return d
}

func TestExpertsRunInTheirOwnScheme(t *testing.T) {
	for _, format := range []string{"fp8-token", "mxfp8", "nvfp4"} {
		c := benchtest.Case(t, moe.Workload, "checkpoint", expertsOf(t, format).save(t), "layer", expertLayer, "tokens", "4")
		if row, _ := benchtest.Dump(t, device.NewCPU(), moe.Workload, c, "tuned"); c.Text("act-quant") != format || c.Warnings != nil || row.Status != result.OK {
			t.Errorf("%s is %s, with %v: %s", c, row.Status, c.Warnings, row.Reason)
		}
	}
}

func TestEachOfMoesGEMMsTakesItsLargestStaticScale(t *testing.T) {
	for name, suffix := range map[string]string{"fp8-tensor": ".input_scale", "nvfp4": ".input_global_scale"} {
		d := expertsOf(t, name)
		for projection, scale := range map[string]float32{"0.gate_proj": 1, "0.up_proj": 1, "1.gate_proj": 0.5, "1.up_proj": 2, "0.down_proj": 8, "1.down_proj": 4} {
			if name == "nvfp4" {
				scale = 1 / scale
			}
			d.tensors[expertLayer+"."+projection+suffix] = scalar(scale)
		}
		c := benchtest.Case(t, moe.Workload, "checkpoint", d.save(t), "layer", expertLayer)
		_, dump := benchtest.Dump(t, device.NewCPU(), moe.Workload, c, "tuned")
		x, gated := tensor.F32.Value(dump["x_global_scale"], 0), tensor.F32.Value(dump["gated_global_scale"], 0)
		if x != 2 || gated != 8 || c.Warnings != nil {
			t.Errorf("%s: got %g and %g, with %v", name, x, gated, c.Warnings)
		}
	}
}

func TestActivationsThatAreNotComputedNeedTheFlag(t *testing.T) {
	for want, damage := range map[string]func(*draft){
		"static int8 per tensor, which":   func(d *draft) { d.config = strings.Replace(d.config, `"type": "float"`, `"type": "int"`, 1) },
		"no static scale":                 func(d *draft) { delete(d.tensors, downProj+".input_scale") },
		"input_zero_point is not 0":       func(d *draft) { d.tensors[downProj+".input_zero_point"] = scalar(3) },
		"with input_scale_ub":             func(d *draft) { d.tensors[downProj+".input_scale_ub"] = scalar(1200) },
		"input_scale is 0":                func(d *draft) { d.tensors[downProj+".input_scale"] = scalar(0) },
		"input_scale is NaN":              func(d *draft) { d.tensors[downProj+".input_scale"] = scalar(float32(math.NaN())) },
		"input_scale is F32 [256], where": func(d *draft) { d.tensors[downProj+".input_scale"] = zeros(tensor.F32, 256) },
	} {
		d := draftOf(t, "act-quant/fp8-tensor")
		damage(&d)
		flags := map[string]string{"checkpoint": d.save(t), "layer": downProj}
		if _, err := gemv.Workload.Expand(flags, true); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "--act-quant") {
			t.Errorf("got %v, want %s", err, want)
		}
		flags["act-quant"] = "none,fp8-token"
		if cases, err := gemv.Workload.Expand(flags, true); len(cases) != 2 || err != nil {
			t.Errorf("%s: with the flag, got %v and %v", want, cases, err)
		}
	}
}

func TestTheTensorsShowTheSchemeWhereThereIsNoConfig(t *testing.T) {
	for folder, want := range map[string]string{"fp8-tensor": "fp8 fp8-tensor", "nvfp4": "nvfp4 nvfp4", "fp8-token": "fp8-channel none", "mxfp8": "mxfp8 none"} {
		d := draftOf(t, "act-quant/"+folder)
		d.config = ""
		l := layerOf(t, d.save(t), downProj)
		if _, err := l.Read(quant.Shape{}); err != nil || l.Flag()+" "+l.ActQuant.Flag() != want {
			t.Errorf("%s is %+v, and gives %v", folder, l.Format, err)
		}
	}
}

func TestMXFP8ScalesMustBeFiniteBytes(t *testing.T) {
	read := func(change func(scales *stored)) error {
		d := draftOf(t, "act-quant/mxfp8")
		scales := d.tensors[downProj+".weight_scale"]
		change(&scales)
		d.tensors[downProj+".weight_scale"] = scales
		return checkpoint.Use(d.save(t), func(c *checkpoint.Checkpoint) error {
			l, err := c.Layer(downProj)
			if err == nil {
				_, err = l.Read(quant.Shape{})
			}
			return err
		})
	}
	for want, err := range map[string]error{
		"NaN":                 read(func(s *stored) { s.data[5] = 255 }),
		"128 by 8 F32 scales": read(func(s *stored) { *s = zeros(tensor.F32, 128, 8) }),
		"contradicts":         read(func(s *stored) { *s = zeros(tensor.U8, 128, 4) }),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
