package weights

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/kernels"
)

// SourceType is the type in kernels/weights/source.cuh that reads the weights from their Tensors.
func (s Shape) SourceType() kernels.Type {
	switch s.Format {
	case NVFP4:
		return kernels.NVFP4Source
	case MXFP4:
		return kernels.MXFP4Source
	case FP8:
		return kernels.FP8Source
	}
	return kernels.IntegerSource(launch.TypeOf(s.DType), s.Format.Bits())
}

// Source points a kernel to the Tensors.
func (s Shape) Source() kernels.SourceWeights {
	tensors, extra := s.Tensors(), kernels.Null
	if len(tensors) > 2 {
		extra = kernels.At(tensors[2].Name)
	}
	return kernels.SourceWeights{
		Codes: kernels.At(tensors[0].Name), Scales: kernels.At(tensors[1].Name), Extra: extra, K: s.K, N: s.N, Group: s.Group,
	}
}

// Dequantise writes the weights as [N, K] numbers of the DType.
func (s Shape) Dequantise(gpu launch.GPU, dense kernels.Pointer) launch.Launch {
	return launch.Launch{
		Kernel: kernels.Dequantise(s.SourceType(), launch.TypeOf(s.DType)), Config: gpu.Strided(),
		Params: kernels.DequantiseParams{From: s.Source(), Dense: dense},
	}
}
