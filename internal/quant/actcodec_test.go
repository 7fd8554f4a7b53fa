package quant

import (
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

func TestActivationsGetTheBytesOfTheirRule(t *testing.T) {
	f32 := func(x float32) []byte { return tensor.View[byte]([]float32{x}) }
	for _, c := range []struct {
		format        ActQuant
		values        []float32
		codes, scales []byte
	}{
		{ActFP8Token, []float32{-896, 34, 38, 0x1p-9}, []byte{0xfe, 0x58, 0x5a, 0}, f32(2)}, // 17, 19 and 2^-10 are ties
		{ActFP8Block, []float32{0}, []byte{0}, f32(1e-12)},
		{ActFP8BlockUE8M0, []float32{448, -1}, []byte{0x7e, 0xb8}, f32(1)},
		{ActFP8BlockUE8M0, []float32{450, -1}, []byte{0x76, 0xb0}, f32(2)},
		{ActFP8Tensor, []float32{1000, -0.5}, []byte{0x7e, 0xb8}, f32(0.5)},
		{ActInt8Token, []float32{-254, 1, 3, 5}, []byte{0x81, 0, 2, 2}, f32(2)},
		{ActMXFP8, []float32{1000, 2}, []byte{0x7e, 0x38}, []byte{128}},
		{ActMXFP8, []float32{0}, []byte{0}, []byte{0}},
		{ActMXFP4, []float32{14, -5, 1.5, 0.5}, []byte{0xc7, 0x02}, []byte{128}},
		{ActNVFP4, []float32{-12, 5}, []byte{0x4f}, []byte{0x48}},
	} {
		const k = 32
		values := make([]float32, 2*k)
		copy(values, c.values)
		values[k], values[k+1] = float32(math.NaN()), float32(math.Inf(1)) // the next row must not matter
		codes, scales := make([]byte, c.format.Codes("a", 2, k).Bytes()), make([]byte, c.format.Scales("a", 2, k).Bytes())
		ActCodec{c.format, k, 0.5}.Quantise(codes, scales, values)
		if !slices.Equal(codes[:len(c.codes)], c.codes) || !slices.Equal(scales[:len(c.scales)], c.scales) {
			t.Errorf("%s of %v has the codes %x and the scales %x", c.format, c.values, codes[:len(c.codes)], scales[:len(c.scales)])
		}
	}
}
