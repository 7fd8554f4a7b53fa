package quant

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Scheme is how a GEMM's two operands are stored.
type Scheme struct {
	Weights Format
	// Group is as --group-size gives it, and counts only for integers.
	Group int64
	// Activations is also the type of the output, and of integer weights' scales.
	Activations tensor.DType
	// ActQuant quantises the activations before the GEMM.
	ActQuant ActQuant
	// Symmetric says that every zero point of integer weights is half their range.
	Symmetric bool
}

// Shape is a matrix in the scheme, with K inputs and N outputs.
func (s Scheme) Shape(k, n int64) Shape {
	group := s.Group
	switch {
	case !s.Weights.IsInteger():
		group = cmp.Or(s.Weights.Block(), k)
	case group < 0:
		group = k
	}
	return Shape{K: k, N: n, Format: s.Weights, Group: group, DType: s.Activations, ActQuant: s.ActQuant, Symmetric: s.Symmetric}
}

// Shape is a weight matrix of K inputs and N columns.
type Shape struct {
	K      int64  `json:"k"`
	N      int64  `json:"n"`
	Format Format `json:"format"`
	// Group is how many weights share a scale: an integer format's group size, K for FP8Channel and Unquantised, or else the block size.
	Group int64 `json:"group"`
	// DType is that of the activations, and of integer weights' scales.
	DType tensor.DType `json:"dtype"`
	// These two are the Scheme's. Neither changes the weights' tensors, or their packed layout.
	ActQuant  ActQuant `json:"act_quant,omitempty"`
	Symmetric bool     `json:"symmetric,omitempty"`
}

// GroupSizes lists the groups of integer weights that have kernels, as --group-size spells them. -1 is all of K.
var GroupSizes = []string{"128", "32", "64", "256", "-1"}

// GroupFlag is a layer's group as --group-size spells it. It is not among GroupSizes if there is no kernel for it.
func GroupFlag(group, k int64) string {
	if own := fmt.Sprint(group); slices.Contains(GroupSizes, own) || group < k {
		return own
	}
	return "-1"
}

// PerWord is the number of codes in 32 bits.
func (s Shape) PerWord() int64 { return 32 / s.Format.Bits() }

// Groups is the number of scales in a column.
func (s Shape) Groups() int64 { return tensor.CeilDiv(s.K, s.Group) }

// OneScaleSpans reports whether every aligned run of that many weights along K shares one scale.
func (s Shape) OneScaleSpans(run int64) bool { return s.Group%run == 0 || s.Groups() == 1 }

// GlobalScale is NVFP4's factor for all the weights.
var GlobalScale = tensor.New("global_scale", tensor.F32, 1)

func (s Shape) codec() codec { return s.Format.definition().codec }

// Tensors lists the codes, and then any scales, and any zero points or global scale.
func (s Shape) Tensors() []tensor.Spec { return s.codec().tensors(s) }

// FitsBlocks reports whether K suits the format: FP4 and MXFP8 have no partial block.
func (s Shape) FitsBlocks() bool { return !s.Format.HasByteScales() || s.K%s.Group == 0 }
