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
const LayoutVersion = 2

// Layout is the packed weight layout of the tuned kernels, for any number of rows on any GPU. kernels/weights/packed.cuh draws
// it, and defines the terms.
type Layout struct {
	quant.Shape
	// These four are copied from the shape's quant.Kernel.
	Decoder                                     kernels.Type
	TileScalesBytes, ScaleShift, ScalesPerKTile int64
	// Tiles counts the tiles that hold columns. PaddedTiles is how many are stored.
	Tiles           int64
	PaddedTiles     int64
	KTiles          int64
	PackedTileBytes int64
}

// Of chooses the layout, from the shape alone.
func Of(s quant.Shape) Layout {
	k, tiles := s.Kernel(), tensor.CeilDiv(s.N, kernels.TileColumns)
	return Layout{
		Shape: s, Decoder: k.Decoder, TileScalesBytes: k.TileScalesBytes, ScaleShift: k.ScaleShift, ScalesPerKTile: max(k.ScalesPerKTile, 1),
		Tiles: tiles, PaddedTiles: tensor.RoundUp(tiles, kernels.TileMultiple),
		KTiles: tensor.CeilDiv(s.K, kernels.TileK), PackedTileBytes: kernels.TileColumns * kernels.TileK * s.Format.Bits() / 8,
	}
}

func (l Layout) codeBytes() int64 { return l.KTiles * l.PaddedTiles * l.PackedTileBytes }

// Bytes is the size of the Packed operand.
func (l Layout) Bytes() int64 {
	return l.codeBytes() + tensor.CeilDiv(l.KTiles, 1<<l.ScaleShift)*l.PaddedTiles*l.TileScalesBytes
}

// TileBytes is what a kernel reads of one tile for one K tile.
func (l Layout) TileBytes() int64 { return l.PackedTileBytes + l.TileScalesBytes }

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
		return Strided{0, 1, l.codeBytes(), l.codeBytes()}
	}
	return Strided{l.codeBytes(), (l.Bytes() - l.codeBytes()) / l.TileScalesBytes, l.TileScalesBytes, l.Kernel().ScaleBytes}
}

// TileRows locates the rows of packed tiles, and then those of tile scales. Bytes is one tile's part of a row.
func (l Layout) TileRows() []Strided {
	return []Strided{
		{0, l.KTiles, l.PaddedTiles * l.PackedTileBytes, l.PackedTileBytes},
		{l.codeBytes(), tensor.CeilDiv(l.KTiles, 1<<l.ScaleShift), l.PaddedTiles * l.TileScalesBytes, l.TileScalesBytes},
	}
}

// PairsRuns reports whether a lane's runs are adjacent in pairs, which needs one scale to span half a K tile.
func (l Layout) PairsRuns() bool { return !l.Format.IsFP4() && l.OneScaleSpans(kernels.TileK/2) }

// DequantKey names the decoder in the cost model. Its instructions differ between the dtypes.
func (l Layout) DequantKey() string { return string(l.Format) + " to " + l.DType.Flag() }

// FoldsScales is kScalesWeights in kernels/weights/tile_wgmma.cuh.
func (l Layout) FoldsScales(n8Tiles int64) bool {
	return l.Format.IsFP4() || l.Format == quant.Unquantised || l.RoundsWeights(n8Tiles)
}

// FoldsScalesOnMMA is the same for mma_k_tile in kernels/weights/tile_mma.cuh.
func (l Layout) FoldsScalesOnMMA(gpu launch.GPU) bool {
	return l.Format == quant.NVFP4 || l.Format == quant.MXFP4 && gpu.HasWgmma()
}

// RoundsWeights reports whether a wgmma of that size folds scales that it cannot fold exactly.
func (l Layout) RoundsWeights(n8Tiles int64) bool {
	return l.Format.IsInteger() && n8Tiles > kernels.MaxExactN8Tiles
}

// At points a kernel to packed weights.
func (l Layout) At(packed kernels.Pointer) kernels.PackedWeights {
	return kernels.PackedWeights{
		PackedTiles: packed, TileScales: packed.Plus(l.codeBytes()), Tiles: int32(l.PaddedTiles), KTiles: int32(l.KTiles), ScaleShift: int32(l.ScaleShift),
	}
}

// Repack writes the packed weights from the format's own tensors.
func (l Layout) Repack(from kernels.SourceWeights, to kernels.Pointer) launch.Launch {
	const wordBytes = 4
	return launch.Launch{
		Kernel: kernels.Repack(l.Decoder),
		Config: launch.Config{Grid: launch.Dim{X: l.PaddedTiles, Y: l.KTiles}, Block: launch.Dim{X: l.PackedTileBytes / wordBytes}},
		Params: kernels.RepackParams{From: from, To: l.At(to), PairsHalves: false},
	}
}

// RepackHalves is Repack for ffn's FP8 weights. A tile pairs columns of the two halves of N, and no scales are written.
func (l Layout) RepackHalves(codes, to kernels.Pointer) launch.Launch {
	from := kernels.SourceWeights{Codes: codes, Scales: kernels.Null, Extra: kernels.Null, K: l.K, N: l.N, Group: l.Group}
	repack, packed := l.Repack(from, to), l.At(to)
	packed.TileScales = kernels.Null
	repack.Params = kernels.RepackParams{From: from, To: packed, PairsHalves: true}
	return repack
}

// Dequantise writes unpacked weights as a dense [N, K] matrix of their DType.
func Dequantise(s quant.Shape, gpu launch.GPU, dense kernels.Pointer) launch.Launch {
	return launch.Launch{
		Kernel: kernels.Dequantise(s.Kernel().Source, launch.TypeOf(s.DType)), Config: gpu.Strided(),
		Params: kernels.DequantiseParams{From: s.Source(), Dense: dense},
	}
}
