package quant_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

func gaussian(count int64) []float32 {
	values, random := make([]float32, count), synth.New(1, "w")
	for i := range values {
		values[i] = random.Normal(int64(i), 0.02)
	}
	return values
}

func rowsOf(values []float32, k int64) quant.Rows {
	return func(band []float32, first int64) error {
		copy(band, values[first*k:])
		return nil
	}
}

func shapeIn(format string) quant.Shape {
	return quant.Scheme{Weights: quant.Format(format), Group: 64, Activations: tensor.BF16}.Shape(224, 300)
}

func TestSymmetricIntegersHaveCentredZeroPointsAndTheNearestCodes(t *testing.T) {
	for _, format := range quant.WeightFormats(quant.Format.IsInteger) {
		s := shapeIn(format)
		s.Symmetric = true
		values := gaussian(s.N * s.K)
		host, err := s.Quantize(rowsOf(values, s.K))
		benchtest.Must(t, err)
		s.CentreZeroPoints(host)
		s.EachColumn(host, func(c quant.Column) {
			for k, want := range values[c.Index*s.K:][:s.K] {
				// The scale's own rounding can clamp the largest value by up to half a step more.
				scale := c.Scales[int64(k)/s.Group]
				if got := c.Levels[k] * scale; math.Abs(float64((got-want)/scale)) > 0.5+float64(int(1)<<s.Format.Bits())/2*s.DType.Roundoff() {
					t.Errorf("%s has %g for %g, in steps of %g", format, got, want, scale)
					return
				}
			}
		})
	}
}

func TestEveryFormatLosesWhatItsBitsExplain(t *testing.T) {
	relativeRMS := map[string]float64{"int2": 0.45, "int4": 0.09, "int8": 0.0054, "nvfp4": 0.095, "mxfp4": 0.115, "fp8": 0.026, "fp8-channel": 0.026, "mxfp8": 0.029}
	for _, format := range quant.WeightFormats() {
		s := shapeIn(format)
		values, column := gaussian(s.N*s.K), make([]float64, s.K)
		host, err := s.Quantize(rowsOf(values, s.K))
		benchtest.Must(t, err)
		var signal, noise float64
		for n := range s.N {
			s.ReferenceColumn(host, n, column)
			for k, got := range column {
				want := float64(values[n*s.K+int64(k)])
				signal, noise = signal+want*want, noise+(got-want)*(got-want)
			}
		}
		if got := math.Sqrt(noise / signal); !(math.Abs(got/relativeRMS[format]-1) < 0.1) {
			t.Errorf("%s is off by %.4f, want about %g", format, got, relativeRMS[format])
		}
	}
}

func TestEveryDecoderEqualsItsReference(t *testing.T) {
	for _, format := range append(quant.WeightFormats(), string(quant.Unquantised)) {
		s := shapeIn(format)
		host := tensor.NewHost(s.Tensors()...)
		s.Synthesise(host, func(name string) quant.Random { return synth.New(1, name) })
		s.EachColumn(host, func(c quant.Column) {
			column := make([]float64, s.K)
			s.ReferenceColumn(host, c.Index, column)
			for k, want := range column {
				if got := float64(c.Levels[k]) * float64(c.Scales[int64(k)/s.Group]); math.Abs(got-want) > 0x1p-23*math.Abs(want) {
					t.Errorf("%s: weight %d of column %d is %g, want %g", format, k, c.Index, got, want)
					return
				}
			}
		})
	}
}

func TestNoFormatTakesNaNOrInfinity(t *testing.T) {
	for _, format := range quant.WeightFormats() {
		for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
			s := shapeIn(format)
			values := gaussian(s.N * s.K)
			values[len(values)-1] = float32(bad)
			if _, err := s.Quantize(rowsOf(values, s.K)); !errors.Is(err, quant.ErrNotFinite) {
				t.Errorf("%s with %g: got %v", format, bad, err)
			}
		}
	}
}

func TestAGridSpansZeroAndRoundsTiesToEven(t *testing.T) {
	values, codes := []float32{-1, 0.25, 0.75, 6.5}, make([]uint8, 4)
	grid := quant.NewGrid(values, 4, tensor.F16)
	grid.Encode(codes, values)
	if grid != (quant.Grid{Scale: 0.5, Zero: 2, Top: 15}) || !slices.Equal(codes, []uint8{0, 2, 4, 15}) {
		t.Errorf("got %+v and %v", grid, codes)
	}
	if grid := quant.NewGrid([]float32{3, 7.5}, 4, tensor.F16); grid.Scale != 0.5 || grid.Zero != 0 {
		t.Errorf("positive values give %+v", grid)
	}
}

func TestTheMXFP4RecipesRoundTheirScalesDifferently(t *testing.T) {
	for blockMax, want := range map[float32][3]uint8{4: {127, 127, 127}, 6.5: {127, 127, 128}, 7: {127, 128, 128}} {
		for i, recipe := range quant.Recipes {
			if got := quant.NewFP4(quant.MXFP4, recipe, tensor.BF16, 0).Scale(blockMax).Code; got != want[i] {
				t.Errorf("%s gives %d for %g, want %d", recipe, got, blockMax, want[i])
			}
		}
	}
}
