package accuracy

import (
	"math"
	"reflect"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant/loss"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// uneven has stretches of zeros, of one sign, and of magnitudes down to f16's subnormals.
func uneven(count int64) []float32 {
	values := normal(count)
	for i, x := range values {
		switch stretch := i / 96; stretch % 5 {
		case 0:
			values[i] = 0
		case 1:
			values[i] = float32(math.Copysign(float64(x), float64(stretch%2)-0.5))
		case 2:
			values[i] = float32(math.Ldexp(float64(x), -stretch%21))
		}
	}
	return values
}

func TestTheGPUFindsWhatTheCPUDoes(t *testing.T) {
	gpu := benchtest.GPU(t)
	schemes, err := Schemes(sweep.NewValues(Flags, map[string]string{
		"scheme": "nvfp4,mxfp4,fp8,fp8-channel,mxfp8,int2,int4,int8", "recipe": "torchao,compressed-tensors,modelopt", "group-size": "16,128,256,-1",
	}, true))
	benchtest.Must(t, err)
	for k, dtype := range map[int64]tensor.DType{416: tensor.BF16, 160: tensor.F16, 96: tensor.F32, 77: tensor.F32} {
		c := modelOf(t, dtype, k, normal(300*k), uneven(129*k), make([]float32, k))
		measure := func(dev device.Device) *loss.Report {
			r, err := Measure(t.Context(), dev, c, schemes, silent)
			benchtest.Must(t, err)
			return r
		}
		onGPU, onCPU := measure(gpu), measure(device.NewCPU())
		if !reflect.DeepEqual(onGPU, measure(gpu)) {
			t.Errorf("%s: two runs differ", dtype)
		}
		for _, scheme := range schemes {
			checkAlike(t, onGPU.LayersIn(scheme), onCPU.LayersIn(scheme))
		}
	}
}

// checkAlike allows only for differences in the summation order of the squared errors.
func checkAlike(t *testing.T, got, want []loss.Row) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d layers, want %d", len(got), len(want))
	}
	for i := range want {
		if math.Abs(got[i].Decibels()-want[i].Decibels()) < 1e-9 {
			got[i].SQNR = want[i].SQNR
		}
		if got[i] != want[i] {
			t.Errorf("got %v dB in %+v, want %v dB in %+v", got[i].Decibels(), got[i], want[i].Decibels(), want[i])
		}
	}
}
