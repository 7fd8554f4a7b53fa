package quantize

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

var nan, infinity = float32(math.NaN()), float32(math.Inf(1))

// expand takes flags as alternating names and values.
func expand(t *testing.T, flags ...string) []sweep.Case {
	t.Helper()
	given := map[string]string{}
	for pair := range slices.Chunk(flags, 2) {
		given[pair[0]] = pair[1]
	}
	cases, err := Workload.Expand(given, true)
	benchtest.Must(t, err)
	return cases
}

func saveF32(t *testing.T, values []float32, shape ...int64) string {
	return benchtest.WriteTensors(t, safetensors.Tensor{Spec: tensor.New("w", tensor.F32, shape...), Data: bytes.NewReader(tensor.View[byte](values))})
}

func caseOf(t *testing.T, s quant.Format, values []float32) sweep.Case {
	return expand(t, "input", saveF32(t, values, 1, int64(len(values))), "scheme", string(s))[0]
}

func everyCode(scale float32) (values []float32) {
	for code := range uint8(16) {
		values = append(values, scale*minifloat.DecodeE2M1(code))
	}
	return values
}

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func TestKnownBytes(t *testing.T) {
	packed := []byte{0x10, 0x32, 0x54, 0x76, 0x98, 0xba, 0xdc, 0xfe}
	twice := func(scale float32) []float32 { return slices.Repeat(everyCode(scale), 2) }
	tests := []struct {
		name          string
		scheme        quant.Format
		input         []float32
		codes, scales []byte
		note          string
	}{
		{"every code", e2m1, everyCode(1), packed, nil, "SQNR infinite (no error)"},
		{"every code in one block", nvfp4, everyCode(448), packed, []byte{0x7e}, "SQNR infinite (no error)"},
		{"scale bytes 0 and 1", mxfp4, slices.Concat(twice(0x1p-127), twice(0x1p-126)), slices.Repeat(packed, 4), []byte{0, 1}, "SQNR infinite (no error)"},
		{"a zero block beside a large one", nvfp4, slices.Concat(make([]float32, 16), everyCode(448<<100)),
			slices.Concat(make([]byte, 8), packed), []byte{0x08, 0x7e}, "SQNR infinite (no error)"},
		{"all zeros", nvfp4, make([]float32, 16), make([]byte, 8), []byte{0x08}, "SQNR infinite (no error)"},
		{"a block of 1e-40", mxfp4, slices.Repeat([]float32{1e-40}, 32), make([]byte, 16), []byte{0}, "SQNR 0.00 dB"},
		{"NaN, infinity and an odd count", e2m1, []float32{nan, -nan, infinity, -infinity, 5}, []byte{0x77, 0xf7, 0x06}, nil,
			"SQNR 13.98 dB, leaving out NaN and infinity (4 of the elements)"},
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, test := range tests {
			for _, variant := range Workload.VariantNames() {
				row, dump := benchtest.Dump(t, dev, Workload, caseOf(t, test.scheme, test.input), variant)
				got, want := []any{row.Status, dump["codes"], dump["scales"], row.Notes}, []any{result.OK, test.codes, test.scales, []string{test.note}}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("%s, %s:\n%s", test.name, variant, diff)
				}
			}
		}
	})
}

func TestSQNRIsThatOfTheBytesWritten(t *testing.T) {
	const size = 1<<20 + 4128
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, c := range expand(t, "size", fmt.Sprint(size), "scheme", "nvfp4,mxfp4,e2m1") {
			row, dump := benchtest.Dump(t, dev, Workload, c, "tuned")
			s, codes, scales := quant.Format(c.Text("scheme")), dump["codes"], dump["scales"]
			global, signal, noise := tensor.View[float32](dump["global_scale"]), 0.0, 0.0
			for i, bits := range tensor.View[uint16](dump["input"]) {
				x, restored := float64(minifloat.DecodeBF16(bits)), float64(minifloat.DecodeE2M1(codes[i/2]>>(i%2*4)&15))
				switch s {
				case nvfp4:
					restored *= float64(minifloat.DecodeE4M3(scales[i/16])) * float64(global[0])
				case mxfp4:
					restored *= float64(minifloat.DecodeE8M0(scales[i/32]))
				}
				signal, noise = signal+x*x, noise+(x-restored)*(x-restored)
			}
			if got, want := row.Metrics["sqnr_db"], 10*math.Log10(signal/noise); !(math.Abs(got-want) < 1e-6) {
				t.Errorf("%s: %v dB, want %v: %s", c, got, want, row.Reason)
			}
		}
	})
}

func TestOneWrongByteIsFoundInEveryOutput(t *testing.T) {
	c := expand(t, "size", "300000")[0]
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, fault := range []struct {
			output string
			at     int64
			want   string
		}{
			{"codes", 0, "codes: 1 of 150000 elements differ, first at index 0: got 0xff, want 0x"},
			{"codes", 149_999, "codes: 1 of 150000 elements differ, first at index 149999: got 0xff"},
			{"scales", 18_749, "scales: 1 of 18750 elements differ, first at index 18749: got 0xff"},
			{"global_scale", 1, "global_scale: 1 of 1 elements differ, first at index 0: got 0.0"},
		} {
			request := benchtest.Request(t, Workload, c, "naive")
			request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.After(func(b device.Buffers) error {
				return dev.Set(b[fault.output].Slice(fault.at, 1), 0xff)
			}))
			row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]
			if !strings.HasPrefix(row.Reason, fault.want) || row.Metrics != nil {
				t.Errorf("got %q with %v, want %q", row.Reason, row.Metrics, fault.want)
			}
		}
	})
}

func TestNearTiesExposeEveryShortcut(t *testing.T) {
	r, stream := newReference(rule{nvfp4, torchao}, tensor.F32, peak), synth.New(0, "input")
	caught := map[string]bool{}
	catch := func(shortcut string, differs bool) { caught[shortcut] = caught[shortcut] || differs }
	for first := int64(16); first < nearTieCount; first += 16 {
		blockMax := nearTieValue(r.rule, stream, first)
		scale, multiplier := r.Scale(blockMax).Code, r.Scale(blockMax).Factor
		catch("b * (1/6)", minifloat.EncodeE4M3(float32(blockMax*(1.0/6))/r.Global) != scale)
		catch("(b/6) * (1/g)", minifloat.EncodeE4M3(blockMax/6*(1/r.Global)) != scale)
		s := minifloat.DecodeE4M3(scale)
		for i := first + 1; i < first+16; i++ {
			x := nearTieValue(r.rule, stream, i)
			code := minifloat.EncodeE2M1(x * multiplier)
			catch("x / (g*s)", minifloat.EncodeE2M1(x/(r.Global*s)) != code)
			catch("x * ((1/g) * (1/s))", minifloat.EncodeE2M1(x*(1/r.Global*(1/s))) != code)
		}
	}
	for shortcut, differs := range caught {
		if !differs {
			t.Errorf("%s changes no byte", shortcut)
		}
	}
}

func TestValuesThatNoScaleHoldsAreRefused(t *testing.T) {
	spoiled := func(size, at int, x float32) []float32 {
		values := make([]float32, size)
		values[size-1], values[at] = nan, x
		return values
	}
	tests := map[string]sweep.Case{
		`tensor "w" has NaN at index 37, and nvfp4 needs`:     caseOf(t, nvfp4, spoiled(64, 37, nan)),
		"has infinity at index 8388613, and mxfp4 needs":      caseOf(t, mxfp4, spoiled(chunkElements+32, chunkElements+5, -infinity)),
		"too small for nvfp4: its largest magnitude is 1e-40": caseOf(t, nvfp4, slices.Repeat([]float32{1e-40}, 16)),
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for want, c := range tests {
			file, err := bench.Run(t.Context(), dev, []bench.Request{benchtest.Request(t, Workload, c, "tuned")}, benchtest.Quick())
			if err == nil || !strings.Contains(err.Error(), want) || file != nil {
				t.Errorf("got %v and the file %v, want %q and none", err, file, want)
			}
		}
	})
}

func TestBlocksRunAlongTheLastAxis(t *testing.T) {
	for _, test := range []struct {
		scheme quant.Format
		shape  []int64
		want   string
	}{
		{nvfp4, []int64{3, 1, 32}, "[{codes U8 [3 1 16]} {scales U8 [3 1 2]} {global_scale F32 [1]}]"},
		{mxfp4, []int64{3, 32}, "[{codes U8 [3 16]} {scales U8 [3 1]}]"},
		{e2m1, []int64{3, 6}, "[{codes U8 [3 3]}]"},
		{e2m1, []int64{3, 5}, "[{codes U8 [8]}]"},
		{e2m1, nil, "[{codes U8 [1]}]"},
		{nvfp4, []int64{16, 3}, "has shape [16 3], and nvfp4 needs a last axis that is a multiple of 16"},
		{mxfp4, []int64{2, 16}, "has shape [2 16], and mxfp4 needs a last axis that is a multiple of 32"},
		{nvfp4, nil, "has shape [], and nvfp4 needs"},
	} {
		path := saveF32(t, make([]float32, 96), test.shape...)
		cases, err := Workload.Expand(map[string]string{"input": path, "scheme": string(test.scheme)}, true)
		got := fmt.Sprint(err)
		if err == nil {
			p, err := open(cases[0], device.NewCPU(), 0)
			benchtest.Must(t, err)
			got = fmt.Sprint(p.Outputs())
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s %v: got %s, want %s", test.scheme, test.shape, got, test.want)
		}
	}
}

func TestKnownBytesOfThe8BitSchemes(t *testing.T) {
	f32 := func(values ...float32) []byte { return tensor.View[byte](values) }
	// 17 and 19 are E4M3 ties, and the second row is twice the first.
	rows := []float32{448, 17, 19, -0x1p-11, 896, 34, 38, -0x1p-10}
	e4m3 := []byte{0x7e, 0x58, 0x5a, 0x80}
	tests := []struct {
		scheme        quant.Format
		input         []float32
		codes, scales []byte
	}{
		{fp8Token, rows, slices.Concat(e4m3, e4m3), f32(1, 2)},
		{fp8Tensor, rows, slices.Concat([]byte{0x76, 0x50, 0x52, 0x80}, e4m3), nil},
		{int8Token, []float32{-254, 1, 3, -5, 0, 0, 0, 0}, []byte{0x81, 0, 2, 0xfe, 0, 0, 0, 0}, f32(2, 1e-12)},
		{fp8Block, slices.Repeat(append(slices.Repeat([]float32{448}, 128), -112), 2), slices.Repeat(append(slices.Repeat([]byte{0x7e}, 128), 0xfe), 2), f32(1, 0.25, 1, 0.25)},
		{mxfp8, slices.Concat(slices.Repeat([]float32{511}, 32), slices.Repeat([]float32{1}, 32)),
			slices.Concat(slices.Repeat([]byte{0x7e}, 32), slices.Repeat([]byte{0x78}, 32)), []byte{127, 119}},
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, test := range tests {
			c := expand(t, "input", saveF32(t, test.input, 2, int64(len(test.input)/2)), "scheme", string(test.scheme))[0]
			for _, variant := range []string{"naive", "tuned"} {
				row, dump := benchtest.Dump(t, dev, Workload, c, variant)
				if diff := cmp.Diff([]any{result.OK, test.codes, test.scales}, []any{row.Status, dump["codes"], dump["scales"]}); diff != "" {
					t.Errorf("%s, %s: %s\n%s", test.scheme, variant, row.Reason, diff)
				}
			}
		}
	})
}

func TestFlagsThatNoCaseFollowsAreRefused(t *testing.T) {
	for want, flags := range map[string]map[string]string{
		"swizzled is for the schemes":         {"scheme": "fp8-token", "scale-layout": "swizzled"},
		"--k is for":                          {"scheme": "mxfp8", "k": "64"},
		"--recipe is for":                     {"scheme": "mxfp8", "recipe": "modelopt"},
		"--k 48 is not a multiple of 32":      {"scheme": "mxfp8", "scale-layout": "swizzled", "k": "48"},
		"--size 5000 is not whole rows":       {"scheme": "fp8-block", "size": "5000"},
		"takes up to 2^30 rows of up to 2^24": {"scheme": "int8-token", "size": "2^25", "k": "2^25"},
		"leave out --k":                       {"scheme": "fp8-token", "input": "w.safetensors", "k": "64"},
	} {
		if _, err := Workload.Expand(flags, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", flags, err, want)
		}
	}
}
