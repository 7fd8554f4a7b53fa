package ffn

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/minifloat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// product is a GEMM's outputs in float64, each with the root of the sum of its terms' squares.
type product struct{ sums, norms []float64 }

type reference struct {
	gateUp product   // [m, 2*inter]
	gated  []float64 // [m, inter], before its rounding
	down   product   // [m, hidden], in the full stage
}

// quantiseBlocks is the recipe for activations, which defines the gate-up stage's inputs too.
func quantiseBlocks(x, values, scales []byte) {
	for b := range int64(len(x)) / 2 / block {
		var amax float32
		for i := b * block; i < (b+1)*block; i++ {
			amax = max(amax, tensor.BF16.Value(x, i), -tensor.BF16.Value(x, i))
		}
		scale := max(amax/minifloat.MaxE4M3, 1e-12)
		tensor.F32.SetValue(scales, b, scale)
		for i := b * block; i < (b+1)*block; i++ {
			values[i] = minifloat.EncodeE4M3(tensor.BF16.Value(x, i) / scale)
		}
	}
}

func (p *problem) newReference(host variants.Host) (r reference) {
	quantised := func(name string, x []byte, k int64) variants.Host {
		q := variants.NewHost(activationSpecs(name, p.m, k)...)
		quantiseBlocks(x, q[name], q[scalesOf(name)])
		return q
	}
	a := host
	if p.full {
		a = quantised("a", host["x"], p.hidden)
	}
	r.gateUp = multiply(a["a"], a["a_scales"], host["w"], host["w_scales"], p.hidden)
	r.gated = make([]float64, p.m*p.inter)
	rounded := make([]byte, 2*len(r.gated))
	for i := range int64(len(r.gated)) {
		gate, up := p.gateAndUp(i)
		r.gated[i] = p.activation(roundBF16(r.gateUp.sums[gate])) * roundBF16(r.gateUp.sums[up])
		tensor.BF16.SetValue(rounded, i, float32(r.gated[i]))
	}
	if p.full {
		h := quantised("h", rounded, p.inter)
		r.down = multiply(h["h"], h["h_scales"], host["w_down"], host["w_down_scales"], p.inter)
	}
	return r
}

// multiply dequantises both sides, and then knows nothing of blocks.
func multiply(aValues, aScales, wValues, wScales []byte, k int64) product {
	dequantise := func(dst []float64, values, scales []byte) {
		for i := range dst {
			dst[i] = float64(minifloat.DecodeE4M3(values[i])) * float64(tensor.View[float32](scales)[i/block])
		}
	}
	m, n := int64(len(aValues))/k, int64(len(wValues))/k
	a := make([]float64, m*k)
	dequantise(a, aValues, aScales)
	result := product{make([]float64, m*n), make([]float64, m*n)}
	parallel.For(n, 1, func(start, end int64) {
		weights := make([]float64, k)
		for column := start; column < end; column++ {
			dequantise(weights, wValues[column*k:], wScales[4*(column/block)*(k/block):])
			for row := range m {
				result.sums[row*n+column], result.norms[row*n+column] = variants.SumAndNorm(a[row*k:], weights)
			}
		}
	})
	return result
}

// gateAndUp is where the two factors of gated output i are in the gate+up product.
func (p *problem) gateAndUp(i int64) (gate, up int64) {
	gate = i/p.inter*2*p.inter + i%p.inter
	return gate, gate + p.inter
}

func (p *problem) activation(x float64) float64 {
	if p.gelu {
		return x * math.Erfc(-x/math.Sqrt2) / 2
	}
	return x / (1 + math.Exp(-x))
}

func roundBF16(x float64) float64 { return float64(tensor.BF16.Round(float32(x))) }
