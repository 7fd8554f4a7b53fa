package weights

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// ReferenceColumn is column n of the weights, straight from the formulas in docs/gemv.md.
func (s Shape) ReferenceColumn(host device.Host, n int64, column []float64) {
	codes, scales := host["codes"], host["scales"]
	qweight, qzeros := tensor.View[uint32](host["qweight"]), tensor.View[uint32](host["qzeros"])
	bits := s.Format.Bits()
	field := func(words []uint32, row int64) float64 {
		bit := row * bits
		return float64(words[bit/32*s.N+n] >> (bit % 32) & (1<<bits - 1))
	}
	for g := range s.Groups() {
		first, end := g*s.Group, min((g+1)*s.Group, s.K)
		if s.Format == FP8 {
			scale := float64(tensor.F32.Value(scales, n/FP8Block*s.Groups()+g))
			for k := first; k < end; k++ {
				column[k] = scale * float64(minifloat.DecodeE4M3(codes[n*s.K+k]))
			}
			continue
		}
		if s.Format.IsInteger() {
			scale, zero := float64(s.DType.Value(scales, g*s.N+n)), field(qzeros, g)
			for k := first; k < end; k++ {
				column[k] = scale * (field(qweight, k) - zero)
			}
			continue
		}
		scale := float64(minifloat.DecodeE8M0(scales[n*s.Groups()+g]))
		if s.Format == NVFP4 {
			scale = float64(minifloat.DecodeE4M3(scales[n*s.Groups()+g])) * float64(tensor.F32.Value(host["global_scale"], 0))
		}
		for k := first; k < end; k++ {
			column[k] = scale * float64(minifloat.DecodeE2M1(codes[(n*s.K+k)/2]>>(k%2*4)&15))
		}
	}
}

// ReferenceKind is how kernels/reference names the format.
func (s Shape) ReferenceKind() int32 {
	switch {
	case s.Format == NVFP4:
		return kernels.NVFP4Weights
	case s.Format == MXFP4:
		return kernels.MXFP4Weights
	case s.Format == FP8:
		return kernels.FP8Weights
	case s.DType == tensor.BF16:
		return kernels.BF16Integers
	}
	return kernels.F16Integers
}

// Reference is the weights as the references read them.
func (s Shape) Reference() check.Weights {
	source := s.Source()
	return check.Weights{Column: s.ReferenceColumn, ReferenceWeights: kernels.ReferenceWeights{
		Codes: source.Codes, Scales: source.Scales, Extra: source.Extra,
		Kind: s.ReferenceKind(), Bits: int32(s.Format.Bits()), Group: int32(s.Group), K: int32(s.K), N: int32(s.N),
	}}
}
