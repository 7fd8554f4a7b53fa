package check_test

import (
	"math"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// onDevice puts tensors on a device.
func onDevice(t *testing.T, dev device.Device, host tensor.Host) (buffers device.Buffers, free func()) {
	t.Helper()
	buffers = device.Buffers{}
	for name, data := range host {
		b, err := dev.Alloc(int64(len(data)))
		benchtest.Must(t, err)
		buffers[name] = b
	}
	benchtest.Must(t, device.Upload(dev, buffers, host))
	return buffers, func() {
		for _, b := range buffers {
			benchtest.Must(t, dev.Free(b))
		}
	}
}

func inF16(values ...float32) []byte {
	data := make([]byte, 2*len(values))
	for i, x := range values {
		tensor.F16.SetValue(data, int64(i), x)
	}
	return data
}

func TestAProductHasItsValueAndTheNormOfItsTerms(t *testing.T) {
	s := quant.Scheme{Weights: quant.Int8, Group: -1, Activations: tensor.F16}.Shape(4, 1)
	host := tensor.NewHost(check.Kept(1, s.K, s.N)...)
	host["qweight"], host["qzeros"], host["scales"] = []byte{8, 10, 2, 2}, []byte{2, 0, 0, 0}, inF16(0.5) // 3, 4, 0, 0
	host["a"] = inF16(1, -1, 7, 7)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		sources, free := onDevice(t, dev, host)
		defer free()
		benchtest.Must(t, check.Widen(dev, sources, kernels.At("a"), tensor.F16, s.K))
		benchtest.Must(t, check.Multiply(dev, sources, check.WeightsOf(s), 1))
		data, err := device.Download(dev, sources[check.Products])
		benchtest.Must(t, err)
		if got := check.ViewExpected(data)[0]; got != (check.Expected{Value: -1, Norm: 5}) {
			t.Errorf("got %+v", got)
		}
	})
}

// compare checks two passes of two outputs each against the values 4, 8, 16 and 32, whose norms are 64.
func compare(t *testing.T, dev device.Device, tolerance check.Tolerance, outputs ...float32) (*check.Comparison, workload.Verdict) {
	t.Helper()
	host := tensor.NewHost(check.Kept(2, 1, 2)...)
	for i := range 4 {
		check.ViewExpected(host[check.Products])[i] = check.Expected{Value: float64(int(4) << i), Norm: 64}
	}
	host["output"] = inF16(outputs...)
	sources, free := onDevice(t, dev, host)
	defer free()
	passes := workload.Passes{Count: 2, Sources: sources, Outputs: map[string]device.Pieces{"output": sources["output"].Split(2)}}
	c := &check.Comparison{Device: dev, Passes: passes, DType: tensor.F16, Tolerance: tolerance}
	benchtest.Must(t, c.Add(check.Products, 0, 4))
	verdict, err := c.Verdict()
	benchtest.Must(t, err)
	return c, verdict
}

func TestTheBoundIsTheSumOfItsParts(t *testing.T) {
	tolerance := check.Tolerance{OfValue: 1.0 / 16, OfNorm: 1.0 / 128, Absolute: 0.25} // 1.75 for the value 16
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		if _, v := compare(t, dev, tolerance, 4, 8, 17.75, 32); v.Fault != "" || v.Metrics["tolerance_used"] != 1 {
			t.Errorf("at the bound: %+v", v)
		}
		if _, v := compare(t, dev, tolerance, 4, 8, 17.875, 32); !strings.Contains(v.Fault, "16 ± 1.8") || v.Pass != 1 {
			t.Errorf("past the bound: %+v", v)
		}
		if _, v := compare(t, dev, tolerance, 4, float32(math.NaN()), 16, 32); v.Fault == "" || v.Pass != 0 {
			t.Errorf("with NaN: %+v", v)
		}
		tolerance := check.Tolerance{OfValue: 1, Exact: true}
		if _, v := compare(t, dev, tolerance, 4, 8, 16, 32.03125); v.Fault == "" {
			t.Error("an exact comparison takes the next f16")
		}
	})
}

func TestGainTellsAScaleFromNoise(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		if c, _ := compare(t, dev, check.Tolerance{}, 5, 10, 20, 40); c.Gain() != 0.25 || c.RelativeRMS() != 0.25 {
			t.Errorf("scaled outputs have a gain of %g and an error of %g", c.Gain(), c.RelativeRMS())
		}
		if c, _ := compare(t, dev, check.Tolerance{}, 6, 7, 16, 32); c.Gain() != 0 || c.RelativeRMS() == 0 {
			t.Errorf("orthogonal errors have a gain of %g and an error of %g", c.Gain(), c.RelativeRMS())
		}
	})
}
