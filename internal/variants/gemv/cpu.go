package gemv

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

func (s shape) decodeActivations(host tensor.Host) []float32 {
	a := make([]float32, s.batch*s.K)
	for i := range a {
		a[i] = s.DType.Value(host["a"], int64(i))
	}
	return a
}

// sumTilesOnCPU adds each K tile's partial sum into the 16-bit output. With a single tile, that is the tuned variant.
func (s shape) sumTilesOnCPU(tileK int64) func(device.Buffers) error {
	return device.OnCPU(func(host tensor.Host) {
		a, output := s.decodeActivations(host), host["output"]
		s.EachColumn(host, func(c quant.Column) {
			for row := range s.batch {
				var total float32
				for first := int64(0); first < s.K; first += tileK {
					total = s.DType.Round(total + s.DType.Round(s.Dot(a[row*s.K:], c, first, min(first+tileK, s.K))))
				}
				s.DType.SetValue(output, row*s.N+c.Index, total)
			}
		})
	})
}

func (s shape) dequantiseOnCPU(host tensor.Host, dense []byte) {
	s.EachColumn(host, func(c quant.Column) {
		for k := range s.K {
			s.DType.SetValue(dense, c.Index*s.K+k, c.Levels[k]*c.Scales[k/s.Group])
		}
	})
}

func (s shape) denseOnCPU(matrix string) func(device.Buffers) error {
	return device.OnCPU(func(host tensor.Host) { s.multiplyDense(host, host[matrix]) })
}

func (s shape) multiplyDense(host tensor.Host, dense []byte) {
	a, output := s.decodeActivations(host), host["output"]
	parallel.For(s.N, 1, func(start, end int64) {
		column := make([]float32, s.K)
		for n := start; n < end; n++ {
			for k := range s.K {
				column[k] = s.DType.Value(dense, n*s.K+k)
			}
			for row := range s.batch {
				s.DType.SetValue(output, row*s.N+n, tensor.Dot(column, a[row*s.K:]))
			}
		}
	})
}
