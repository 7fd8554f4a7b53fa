package cast

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

const goldenPath = "testdata/cast_bf16.safetensors"

func inputCase(t *testing.T, path string) sweep.Case {
	cases, err := Workload.Expand(map[string]string{"input": path, "tensor": "input"}, true)
	benchtest.Must(t, err)
	return cases[0]
}

func isNaN(x float32) bool { return x != x }

func same(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || isNaN(a) && isNaN(b)
}

func bf16At(data []byte, i int) float32 { return minifloat.DecodeBF16(tensor.View[uint16](data)[i]) }

func TestEdgeCases(t *testing.T) { benchtest.VerifyEdgeCases(t, Workload) }

func TestReferenceGivesTheGoldenCodes(t *testing.T) {
	golden := benchtest.ReadTensors(t, goldenPath)
	for i, code := range golden["codes"] {
		if x := bf16At(golden["input"], i); !isNaN(x) && !same(reference(x), minifloat.DecodeE2M1(code)) {
			t.Fatalf("%v rounds to %v, want code %d", x, reference(x), code)
		}
	}
}

func TestPortsEqualTheTritonKernels(t *testing.T) {
	golden := benchtest.ReadTensors(t, goldenPath)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for variant, column := range map[string]string{
			"original": "original", "direct": "direct", "current": "current", "inplace-v2": "inplace-v2", "inplace-published": "inplace",
		} {
			_, dump := benchtest.Dump(t, dev, Workload, inputCase(t, goldenPath), variant)
			for i := range 1 << 16 {
				if got, want := bf16At(dump["output"], i), bf16At(golden["triton."+column], i); !same(got, want) {
					t.Fatalf("%s(%v) = %v, want %v", variant, bf16At(golden["input"], i), got, want)
				}
			}
		}
	})
}

func TestThePublishedInPlaceKernelIsWrong(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		row, _ := benchtest.Dump(t, dev, Workload, inputCase(t, goldenPath), "inplace-published")
		if row.Status != result.Wrong || !strings.HasPrefix(row.Reason, "48736 of 65536") {
			t.Errorf("%s: %s", row.Status, row.Reason)
		}
		row, _ = benchtest.Dump(t, dev, Workload, inputCase(t, goldenPath), "inplace")
		if row.Status != result.OK {
			t.Errorf("the repair is %s: %s", row.Status, row.Reason)
		}
	})
}

func TestTunedKeepsNaNAndNegativeZero(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, c := range sweep.Grid(sweep.Along("size", patternCount), sweep.Along("dtype", dtypes...), sweep.Along("data", everyPattern)) {
			_, dump := benchtest.Dump(t, dev, Workload, c, "tuned")
			dtype := tensor.FromFlag(c.Text("dtype"))
			for i := range int64(patternCount) {
				x, got := dtype.Decode(dtype.Load(dump["input"], i)), dtype.Decode(dtype.Load(dump["output"], i))
				if (isNaN(x) || x == 0) && !same(got, x) {
					t.Fatalf("%s %v became %v", dtype, x, got)
				}
			}
		}
	})
}

func TestF32DoesNotRoundThroughBF16(t *testing.T) {
	input, want := []float32{2.500004, 0.25000006, -5.0000005, 3.4999998}, []float32{3, 0.5, -6, 3}
	path := benchtest.WriteTensors(t, safetensors.Tensor{Spec: tensor.New("input", tensor.F32, 2, 2), Data: bytes.NewReader(tensor.View[byte](input))})
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, variant := range Workload.VariantNames()[:6] {
			row, dump := benchtest.Dump(t, dev, Workload, inputCase(t, path), variant)
			if row.Status != result.OK || !bytes.Equal(dump["output"], tensor.View[byte](want)) {
				t.Errorf("%s is %s with %v", variant, row.Status, tensor.View[float32](dump["output"]))
			}
		}
	})
}

func TestOneWrongElementIsFoundAnywhere(t *testing.T) {
	const size = 300_001
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, c := range sweep.Grid(sweep.Along("size", size), sweep.Along("dtype", dtypes...)) {
			for _, index := range []int64{0, 123_457, size - 1} {
				request := benchtest.Request(t, Workload, c, "direct")
				request.Variants[0] = benchtest.Tamper(request.Variants[0], benchtest.After(func(b device.Buffers) error {
					lowByte := index * tensor.FromFlag(c.Text("dtype")).Size()
					return dev.Set(b["output"].Slice(lowByte, 1), 1)
				}))
				row := benchtest.Run(t, dev, bench.Options{Verify: true}, request)[0]
				if want := fmt.Sprintf("1 of %d elements differ, first at index %d: got", size, index); !strings.HasPrefix(row.Reason, want) {
					t.Errorf("%s: got %q, want %q", c, row.Reason, want)
				}
			}
		}
	})
}
