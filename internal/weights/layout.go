package weights

import (
	"math/bits"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Packed is the operand that holds the packed weights.
const Packed = "packed"

// LayoutVersion goes up with any change to the packed bytes, so that a saved PyTorch layer is refused and not misread.
const LayoutVersion = 1

// Layout is the order that the tuned kernels read weights in, for any number of rows on any GPU.
// kernels/weights/packed.cuh draws it, and explains the words.
type Layout struct {
	Shape
	// Decoder is the type that turns the codes into 16-bit numbers.
	Decoder kernels.Type `json:"decoder"`
	// Tiles counts the tiles that hold columns. PaddedTiles is how many are stored.
	Tiles       int64 `json:"tiles"`
	PaddedTiles int64 `json:"padded_tiles"`
	Steps       int64 `json:"steps"`
	UnitBytes   int64 `json:"unit_bytes"`
	RecordBytes int64 `json:"record_bytes"`
	// RecordShift says that a record serves 1 << RecordShift steps.
	RecordShift int64 `json:"record_shift"`
}

// Pack chooses the layout, from the shape alone.
func Pack(s Shape) Layout {
	l := Layout{
		Shape: s, Tiles: tensor.CeilDiv(s.N, kernels.TileColumns), Steps: tensor.CeilDiv(s.K, kernels.StepK),
		UnitBytes: kernels.TileColumns * kernels.StepK * s.Format.Bits() / 8,
	}
	l.PaddedTiles = tensor.RoundUp(l.Tiles, kernels.TileMultiple)
	element := launch.TypeOf(s.DType)
	switch s.Format {
	case NVFP4:
		l.Decoder, l.RecordBytes = kernels.NVFP4(element), kernels.NVFP4RecordBytes
	case MXFP4:
		l.Decoder, l.RecordBytes = kernels.MXFP4(element), kernels.MXFP4RecordBytes
	case FP8:
		l.Decoder, l.RecordBytes = kernels.FP8(element), kernels.FP8RecordBytes
	default:
		groupsPerStep, groupBytes := kernels.StepK/s.Group, int64(kernels.NarrowGroupBytes)
		if s.OneScaleSpans(kernels.StepK) {
			groupsPerStep, l.RecordShift = 1, CeilLog2(tensor.CeilDiv(s.Group, kernels.StepK))
		}
		if s.Format == Int8 {
			groupBytes = kernels.Int8GroupBytes
		}
		l.Decoder, l.RecordBytes = kernels.Integer(element, s.Format.Bits(), groupsPerStep), groupsPerStep*groupBytes
	}
	return l
}

// CeilLog2 is the exponent of the first power of two at or above n.
func CeilLog2(n int64) int64 { return int64(bits.Len64(uint64(n - 1))) }

func (l Layout) allUnitBytes() int64 { return l.Steps * l.PaddedTiles * l.UnitBytes }

// Bytes is the size of the Packed operand.
func (l Layout) Bytes() int64 {
	return l.allUnitBytes() + tensor.CeilDiv(l.Steps, 1<<l.RecordShift)*l.PaddedTiles*l.RecordBytes
}

// Strided is Count spans of Bytes each, Pitch bytes apart, from Offset on.
type Strided struct {
	Offset int64 `json:"offset"`
	Count  int64 `json:"count"`
	Pitch  int64 `json:"pitch"`
	Bytes  int64 `json:"bytes"`
}

// DTypeDependent locates the packed bytes that differ between f16 and bf16: an integer format's scales, or FP4's
// codes, whose bits lie where the dtype has its exponent. FP8 has none.
func (l Layout) DTypeDependent() Strided {
	switch {
	case l.Format.IsFP4():
		return Strided{0, 1, l.allUnitBytes(), l.allUnitBytes()}
	case !l.Format.IsInteger():
		return Strided{}
	}
	groups := int64(1)
	if !l.OneScaleSpans(kernels.StepK) {
		groups = kernels.StepK / l.Group
	}
	return Strided{l.allUnitBytes(), (l.Bytes() - l.allUnitBytes()) / l.RecordBytes, l.RecordBytes, groups * kernels.TileColumns * l.DType.Size()}
}

// PairsRuns reports whether a lane's runs lie two side by side, which needs a scale to cover half a step.
func (l Layout) PairsRuns() bool { return !l.Format.IsFP4() && l.OneScaleSpans(kernels.StepK/2) }

// Params points a kernel to the Packed operand.
func (l Layout) Params() kernels.PackedWeights {
	return kernels.PackedWeights{
		Units: kernels.At(Packed), Records: kernels.At(Packed).Plus(l.allUnitBytes()),
		Tiles: int32(l.PaddedTiles), Steps: int32(l.Steps), RecordShift: int32(l.RecordShift),
	}
}

// Repack fills the Packed operand from the Tensors.
func (l Layout) Repack() launch.Launch {
	const wordBytes = 4
	return launch.Launch{
		Kernel: kernels.Repack(l.Decoder),
		Config: launch.Config{Grid: launch.Dim{X: l.PaddedTiles, Y: l.Steps}, Block: launch.Dim{X: l.UnitBytes / wordBytes}},
		Params: kernels.RepackParams{From: l.Source(), To: l.Params()},
	}
}
