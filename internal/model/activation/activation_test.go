package activation

import (
	"math"
	"testing"
)

func TestTheActivationsAreTheTextbookOnes(t *testing.T) {
	const up = -8
	sigmoid := func(x float64) float64 { return (1 + math.Tanh(x/2)) / 2 }
	for x := -9.0; x < 9; x += 0.375 {
		for glu, want := range map[GLU]float64{
			Named(SiLU):         x * sigmoid(x) * up,
			Named(GELU):         x * (1 + math.Erf(x/math.Sqrt2)) / 2 * up,
			Named(TanhGELU):     x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2 * up,
			Named(GPTOSS):       min(x, 7) * sigmoid(float64(float32(1.702))*min(x, 7)) * -6,
			{SiLU, 2.5, 1}:      min(x, 2.5) * sigmoid(min(x, 2.5)) * -2.5,
			{SwiGLUOAI, 0, 1.5}: x * sigmoid(1.5*x) * -7,
		} {
			if got := glu.ReferenceProduct(x, up); math.Abs(got-want) > 1e-13 {
				t.Errorf("%v(%g) is %g, want %g", glu, x, got, want)
			}
			if got := glu.Product(float32(x), up); math.Abs(float64(got)-want) > 2e-5 {
				t.Errorf("in f32, %v(%g) is %g, want %g", glu, x, got, want)
			}
		}
	}
}
