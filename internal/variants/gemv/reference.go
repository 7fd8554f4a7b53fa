package gemv

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/minifloat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// reference holds, for each output, its variants.SumAndNorm.
type reference struct{ sums, norms []float64 }

func newReference(s shape, host variants.Host) reference {
	a := make([]float64, s.batch*s.k)
	for i := range a {
		a[i] = float64(s.dtype.Value(host["a"], int64(i)))
	}
	r := reference{make([]float64, s.batch*s.n), make([]float64, s.batch*s.n)}
	parallel.For(s.n, 1, func(start, end int64) {
		column := make([]float64, s.k)
		for n := start; n < end; n++ {
			referenceColumn(s, host, n, column)
			for row := range s.batch {
				r.sums[row*s.n+n], r.norms[row*s.n+n] = variants.SumAndNorm(a[row*s.k:], column)
			}
		}
	})
	return r
}

// referenceColumn is column n of the weights, straight from the formulas in docs/gemv.md.
func referenceColumn(s shape, host variants.Host, n int64, column []float64) {
	codes, scales := host["codes"], host["scales"]
	qweight, qzeros := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"])
	field := func(words []uint32, row int64) float64 {
		bit := row * s.bits
		return float64(words[bit/32*s.n+n] >> (bit % 32) & (1<<s.bits - 1))
	}
	for g := range s.groups() {
		first, end := g*s.group, min((g+1)*s.group, s.k)
		if !s.isFP4() {
			scale, zero := float64(s.dtype.Value(scales, g*s.n+n)), field(qzeros, g)
			for k := first; k < end; k++ {
				column[k] = scale * (field(qweight, k) - zero)
			}
			continue
		}
		scale := float64(minifloat.DecodeE8M0(scales[n*s.groups()+g]))
		if s.weights == "nvfp4" {
			scale = float64(minifloat.DecodeE4M3(scales[n*s.groups()+g])) * float64(tensor.F32.Value(host["global_scale"], 0))
		}
		for k := first; k < end; k++ {
			column[k] = scale * float64(minifloat.DecodeE2M1(codes[(n*s.k+k)/2]>>(k%2*4)&15))
		}
	}
}

// tolerance is a variant's own error in one output, beyond f32 sums and one rounding of the result.
type tolerance func(sum, norm float64) float64

func noMore(_, _ float64) float64 { return 0 }

func (p *problem) Checker(share float64) variants.Check {
	return p.checker(func(_, norm float64) float64 { return share * norm })
}

// checker allows every variant f32 sums and one rounding to the output type. The special data of
// verify has exact answers, and is allowed nothing.
func (p *problem) checker(own tolerance) variants.Check {
	return func(_, operands variants.Buffers) (variants.Verdict, error) {
		want, roundoff, f32Error := p.expected.sums, p.dtype.Roundoff(), variants.F32SumError(p.k)
		allowed := func(i int64) float64 {
			norm := p.expected.norms[i]
			return roundoff*math.Abs(want[i]) + p.dtype.Smallest() + f32Error*norm + own(want[i], norm)
		}
		if p.data != "" {
			want, allowed = make([]float64, len(want)), func(int64) float64 { return 0 }
			for i, sum := range p.expected.sums {
				want[i] = float64(p.dtype.Round(float32(sum)))
			}
		}
		return variants.CheckWithin(p.dev, operands["output"], p.dtype, want, allowed)
	}
}
