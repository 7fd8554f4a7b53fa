// Package pack is the one layout in which the tuned kernels read weights, and the launches that write it.
package pack

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Packed is the operand that holds the packed weights.
const Packed = "packed"

// LayoutVersion goes up with any change to the packed bytes, and saved PyTorch layers must then be migrated.
const LayoutVersion = 1

// Layout is the order that the tuned kernels read weights in, for any number of rows on any GPU.
// kernels/weights/packed.cuh draws it, and explains the words.
type Layout struct {
	quant.Shape
	// These are those of its quant.Kernel.
	Decoder                  kernels.Type
	RecordBytes, RecordShift int64
	// Tiles counts the tiles that hold columns. PaddedTiles is how many are stored.
	Tiles       int64
	PaddedTiles int64
	Steps       int64
	UnitBytes   int64
}

// Of chooses the layout, from the shape alone.
func Of(s quant.Shape) Layout {
	k, tiles := s.Kernel(), tensor.CeilDiv(s.N, kernels.TileColumns)
	return Layout{
		Shape: s, Decoder: k.Decoder, RecordBytes: k.RecordBytes, RecordShift: k.RecordShift,
		Tiles: tiles, PaddedTiles: tensor.RoundUp(tiles, kernels.TileMultiple),
		Steps: tensor.CeilDiv(s.K, kernels.StepK), UnitBytes: kernels.TileColumns * kernels.StepK * s.Format.Bits() / 8,
	}
}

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

// DTypeDependent locates the packed bytes that differ between f16 and bf16.
func (l Layout) DTypeDependent() Strided {
	if l.Kernel().CodesFollowDType {
		return Strided{0, 1, l.allUnitBytes(), l.allUnitBytes()}
	}
	return Strided{l.allUnitBytes(), (l.Bytes() - l.allUnitBytes()) / l.RecordBytes, l.RecordBytes, l.Kernel().ScaleBytes}
}

// PairsRuns reports whether a lane's runs lie two side by side, which needs a scale to cover half a step.
func (l Layout) PairsRuns() bool { return !l.Format.IsFP4() && l.OneScaleSpans(kernels.StepK/2) }

// At points a kernel to packed weights.
func (l Layout) At(packed kernels.Pointer) kernels.PackedWeights {
	return kernels.PackedWeights{
		Units: packed, Records: packed.Plus(l.allUnitBytes()), Tiles: int32(l.PaddedTiles), Steps: int32(l.Steps), RecordShift: int32(l.RecordShift),
	}
}

// Repack writes the packed weights from the format's own tensors.
func (l Layout) Repack(from kernels.SourceWeights, to kernels.Pointer) launch.Launch {
	const wordBytes = 4
	return launch.Launch{
		Kernel: kernels.Repack(l.Decoder),
		Config: launch.Config{Grid: launch.Dim{X: l.PaddedTiles, Y: l.Steps}, Block: launch.Dim{X: l.UnitBytes / wordBytes}},
		Params: kernels.RepackParams{From: from, To: l.At(to)},
	}
}

// Dequantise writes unpacked weights as a dense [N, K] matrix of their DType.
func Dequantise(s quant.Shape, gpu launch.GPU, dense kernels.Pointer) launch.Launch {
	return launch.Launch{
		Kernel: kernels.Dequantise(s.Kernel().Source, launch.TypeOf(s.DType)), Config: gpu.Strided(),
		Params: kernels.DequantiseParams{From: s.Source(), Dense: dense},
	}
}
