package quant

import (
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Kernel is how kernels/weights and kernels/reference handle a Shape.
type Kernel struct {
	// Source reads the weights from their Tensors, and Decoder from the packed layout.
	Source, Decoder kernels.Type
	ReferenceKind   int32
	// TileScalesBytes is the size of the Decoder's TileScales: a tile's scales and zero points for 1 << ScaleShift K tiles.
	TileScalesBytes, ScaleShift int64
	// ScalesPerKTile is how many scales the Decoder applies to the accumulators in a K tile. 0 stands for 1.
	ScalesPerKTile int64
	// ScaleBytes is how many leading bytes of a TileScales are scales in the Shape's DType.
	ScaleBytes int64
	// CodesFollowDType says that the order of the packed bits differs between f16 and bf16.
	CodesFollowDType bool
}

// Kernel describes the shape to the kernels.
func (s Shape) Kernel() Kernel { return s.codec().kernel(s) }

func (s Shape) element() kernels.Type {
	if s.DType == tensor.BF16 {
		return kernels.BF16
	}
	return kernels.F16
}

// Source points a kernel to the Tensors.
func (s Shape) Source() kernels.SourceWeights {
	return s.SourceAt(func(spec tensor.Spec) kernels.Pointer { return kernels.At(spec.Name) })
}

// SourceAt is Source for tensors that lie elsewhere, such as in a stack of experts.
func (s Shape) SourceAt(at func(tensor.Spec) kernels.Pointer) kernels.SourceWeights {
	pointers := [...]kernels.Pointer{kernels.Null, kernels.Null, kernels.Null}
	for i, spec := range s.Tensors() {
		pointers[i] = at(spec)
	}
	return kernels.SourceWeights{Codes: pointers[0], Scales: pointers[1], Extra: pointers[2], K: s.K, N: s.N, Group: s.Group}
}
