package check_test

import (
	"math"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

func TestTheReferenceQuantisesAsTheVariantsDo(t *testing.T) {
	const rows, k, globalScale = 48, 352, 0.0123
	drawn, random := make([]float64, rows*k), synth.New(1, "a")
	for i := k; i < len(drawn); i++ { // row 0 is zero, and the last rows saturate a static scale
		drawn[i] = float64(tensor.BF16.Round(random.Normal(int64(i), float32(math.Ldexp(1, i/k-40)))))
	}
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		replaced := func(format quant.ActQuant, part check.Part) (data []byte) {
			benchtest.Must(t, device.WithScratch(dev, 8*rows*k+4, func(b device.Buffer) (err error) {
				sources := device.Buffers{"values": b.Slice(0, 8*rows*k), "a_global_scale": b.Slice(8*rows*k, 4)}
				benchtest.Must(t, device.Upload(dev, sources, tensor.Host{"values": tensor.View[byte](drawn), "a_global_scale": tensor.View[byte]([]float32{globalScale})}))
				q := check.Quantiser{Shape: quant.Shape{K: k, DType: tensor.BF16, ActQuant: format}, Name: "a"}
				benchtest.Must(t, q.Replace(dev, sources, "values", rows, part))
				data, err = device.Download(dev, sources["values"])
				return err
			}))
			return data
		}
		for _, flag := range quant.ActQuants()[1:] {
			format, want := quant.ActQuantOf(flag), make([]float32, len(drawn))
			for i, x := range drawn {
				want[i] = float32(x)
			}
			quant.ActCodec{Format: format, K: k, GlobalScale: globalScale}.Round(want)
			errors, bounds := tensor.View[float64](replaced(format, check.QuantiserErrors)), tensor.View[float64](replaced(format, check.QuantiserErrorBounds))
			for i, value := range tensor.View[float64](replaced(format, check.QuantisedValues)) {
				near := func(got, want float64) bool { return math.Abs(got-want) <= 0x1p-22*math.Abs(value) }
				if !near(value, float64(want[i])) || !near(errors[i], value-drawn[i]) || bounds[i] < math.Abs(errors[i]) {
					t.Fatalf("%s of %g is %g, with the error %g within %g; want %g", format, drawn[i], value, errors[i], bounds[i], want[i])
				}
			}
		}
	})
}
