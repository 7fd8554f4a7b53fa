package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm8"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// wgmma8N8Tiles lists the instances of kernels/gemm8/dense.cuh.
var wgmma8N8Tiles = []int64{2, 4, 8, 12, 16, 24, 32}

const (
	// fewestStages is what a buffer for the epilogue should leave.
	fewestStages = 4
	// multicastBytes is an mbarrier for each stage.
	multicastBytes = 8 * kernels.MaxPipelineDepth
)

// tiling8 is one launch of that kernel. Its cluster either splits K, or is a pair that multicasts its rows.
type tiling8 struct {
	gemm8.CTA
	split
	multicast int64
}

func (t tiling8) kernel() kernels.Kernel { return kernels.Gemm8Dense(t.Decoder.Type, t.N8Tiles) }

func (t tiling8) canSplit() bool {
	return t.N8Tiles <= kernels.MaxSplitN8Tiles && t.Decoder != gemm8.Swapped
}

// decoders is empty for act-order, which gathers its activations after they are quantised.
func (p Problem) decoders() []gemm8.Decoder {
	if p.ActOrder {
		return nil
	}
	return gemm8.Decoders(p.Shape, p.MayRoundWeights)
}

// blockRows8 shares the rows evenly, in whole periods of the swizzle for each CTA that loads them.
func (p planner) blockRows8(t tiling8) int64 {
	return tensor.RoundUp(launch.EvenShare(p.Rows, t.Rows()), t.multicast*kernels.N8Rows)
}

func (p planner) rowBlocks8(t tiling8) int64    { return tensor.CeilDiv(p.Rows, p.blockRows8(t)) }
func (p planner) columnBlocks8(t tiling8) int64 { return tensor.CeilDiv(p.Tiles, t.Tiles()) }
func (p planner) blocks8(t tiling8) int64       { return p.rowBlocks8(t) * p.columnBlocks8(t) }

// storesByTMA holds for a plain output, whose rows are whole vectors.
func (p planner) storesByTMA() bool {
	return !p.AddsBias && !p.AddsResidual && p.N*p.DType.Size()%kernels.VectorBytes == 0
}

// blockShapes8 lists the plain tilings, up to the first height that holds all the rows.
func (p planner) blockShapes8() (all []tiling8) {
	for _, decoder := range p.decoders() {
		swapped := decoder == gemm8.Swapped
		// With the weights as B, neighbouring tiles must share a scale, which those of gate and up do not.
		if swapped && (!p.storesByTMA() || p.Gated) {
			continue
		}
		for _, n8Tiles := range wgmma8N8Tiles {
			t := tiling8{CTA: gemm8.CTA{Decoder: decoder, N8Tiles: n8Tiles}, split: unsplit, multicast: 1}
			for t.Consumers = 1; t.Consumers <= p.gpu.MaxConsumers(t.kernel()); t.Consumers++ {
				all = append(all, t)
			}
			if !swapped && t.Rows() >= p.Rows {
				break
			}
		}
	}
	return all
}

// storeBoxes is the size of a warpgroup's buffer for TMA stores: its whole tile, or what leaves enough stages.
func (p planner) storeBoxes(t tiling8) int64 {
	if !p.storesByTMA() || t.split != unsplit {
		return 0
	}
	step, boxes := int64(kernels.StoreBoxMultiple), t.N8Tiles
	if t.Decoder == gemm8.Swapped {
		step *= 2
	}
	for boxes > step {
		layout, _ := t.Layout(p.gpu, p.Layout, fewestStages, gemm8.Extras{Epilogue: t.Consumers * boxes * kernels.SwizzleBytes, Own: multicastBytes})
		if layout.Pipeline.Depth == fewestStages {
			break
		}
		boxes -= step
	}
	return boxes
}

// paired is the tiling with multicast, if its column blocks pair up.
func (p planner) paired(t tiling8) (_ tiling8, suits bool) {
	t.multicast = 2
	return t, p.columnBlocks8(t)%2 == 0 && p.gpu.UsableSMs(2) > 0
}

// withSplit8 keeps the split's reduction buffer only if it leaves enough stages.
func (p planner) withSplit8(t tiling8, s split) tiling8 {
	if t.canSplit() {
		t.split = s
	}
	if t.buffer {
		layout, config := p.layout8(t)
		t.buffer = int64(layout.Pipeline.Depth) >= min(fewestStages, p.kTiles8(t)) && config.SharedBytes <= p.gpu.SharedBytesPerBlock
	}
	return t
}

func (p planner) tilings8() (all []tiling8) {
	// Below this height, or with the weights as B, the rows are too small a part of a stage for multicast to pay.
	const fewestPairedN8Tiles = 8
	for _, t := range p.blockShapes8() {
		if pair, suits := p.paired(t); suits && t.N8Tiles >= fewestPairedN8Tiles && t.Decoder != gemm8.Swapped {
			all = append(all, pair)
		}
		for _, s := range p.splits(p.blocks8(t)) {
			// A split's CTAs are not persistent, so it is only for one wave.
			if s == unsplit || t.canSplit() && p.blocks8(t)*s.ways() <= p.gpu.UsableSMs(s.clusterBlocks) {
				all = append(all, p.withSplit8(t, s))
			}
		}
	}
	return all
}

func (p planner) kTiles8(t tiling8) int64 { return tensor.CeilDiv(p.KTiles, t.ways()) }

func (p planner) grid8(t tiling8) int64 {
	if t.split != unsplit {
		return p.blocks8(t)
	}
	return min(p.blocks8(t), p.gpu.UsableSMs(t.multicast))
}

func (p planner) layout8(t tiling8) (kernels.Gemm8Layout, launch.Config) {
	extras := gemm8.Extras{Own: multicastBytes}
	switch {
	case t.split != unsplit:
		extras.InStages = t.TransposeBytes(t.N8Tiles)
	case p.storesByTMA():
		extras.Epilogue = t.Consumers * p.storeBoxes(t) * kernels.SwizzleBytes
	default:
		extras.Epilogue = t.TransposeBytes(kernels.EpilogueN8Tiles)
	}
	if t.buffer {
		extras.Own = t.reductionBufferBytes(p.blockRows8(t), t.Tiles())
	}
	return t.Layout(p.gpu, p.Layout, p.kTiles8(t)*tensor.CeilDiv(p.blocks8(t), p.grid8(t)), extras)
}

func (p planner) work8(t tiling8) ops.Work {
	layout, _ := p.layout8(t)
	kTiles, rows := p.kTiles8(t), p.blockRows8(t)
	work := t.Decoder.Work(p.work(ops.Work{
		Kernel: ops.Dense8, CTAs: float64(p.blocks8(t) * t.ways()), Warps: t.Consumers * kernels.WarpgroupWarps,
		KTiles: float64(kTiles), N8Tiles: float64(t.N8Tiles), Depth: float64(layout.Pipeline.Depth),
		LoadBytes: float64(kTiles * (t.Tiles()*p.TileBytes() + rows*kernels.TileK/t.multicast)), DRAMBytes: float64(p.Bytes()),
		Outputs: float64(min(rows, p.Rows) * t.Tiles() * kernels.TileColumns),
	}, t.split))
	if t.Decoder == gemm8.Swapped {
		work.Kernel = ops.Dense8Swapped
	}
	if t.multicast > 1 {
		work.Kernel, work.SMs = ops.Dense8Multicast, p.gpu.UsableSMs(t.multicast)
	}
	return work
}

// traits ends a name or a description.
func (t tiling8) traits() (text string) {
	if t.multicast > 1 {
		text += ", multicast"
	}
	if t.Decoder == gemm8.Swapped {
		text += ", weights as B"
	}
	if t.Decoder == gemm8.Rounded {
		text += ", rounded weights"
	}
	return text
}

func (p planner) wgmma8(t tiling8) ops.Candidate {
	work := append([]ops.Work{p.work8(t), p.quantiserWork(1)}, p.gateWork()...)
	if t.clusters > 1 {
		work = append(work, p.partialsWork(t.split))
	}
	return ops.Candidate{
		Name: fmt.Sprintf("wgmma8 %dx%d%s%s", t.Rows(), t.Tiles()*kernels.TileColumns, t.name(), t.traits()),
		Work: work, Pass: func() ops.Pass { return p.pass8(t) },
	}
}

// outputMap is for TMA stores. Without them, any valid map will do.
func (p planner) outputMap(t tiling8, rows gemm8.Rows) kernels.TensorMap {
	if p.storeBoxes(t) == 0 {
		return rows.TensorMap(kernels.N8Rows)
	}
	return kernels.TensorMap{Start: p.product().Values, Rows: p.Rows, RowBytes: p.N * p.DType.Size(), BoxRows: kernels.N8Rows}
}

func (p planner) pass8(t tiling8) (pass ops.Pass) {
	p.paddedK = p.K // the quantiser pads
	rows := gemm8.Rows{Name: quantised, Format: p.ActQuant, Count: p.rowBlocks8(t) * p.blockRows8(t), K: p.K}
	p.addQuantiser(&pass, rows.Quantise(p.gpu, p.quantiser(), t.Decoder), rows.Bytes())

	layout, config := p.layout8(t)
	config.Grid.X, config.PDL = p.grid8(t), !p.GemmOnly
	t.apply(&config)
	if t.multicast > 1 {
		config.Cluster.X = t.multicast
	}
	buffer := noReductionBuffer
	if t.buffer {
		buffer = t.reductionBufferAt(int64(layout.OwnAt), t.Tiles())
	}
	params := kernels.Gemm8DenseParams{
		Activations: rows.TensorMap(p.blockRows8(t) / t.multicast), PackedTiles: p.packedTilesMap(t.Tiles()),
		Split: p.splitParams(t.split, buffer), A: rows.Params(), ColumnScales: kernels.Null, Layout: layout,
		Tiling:    kernels.Tiling{RowBlocks: int32(p.rowBlocks8(t)), ColumnBlocks: int32(p.columnBlocks8(t) / t.multicast)},
		BlockRows: int32(p.blockRows8(t)), BlockTiles: int32(t.Tiles()), Multicast: int32(t.multicast), IsBF16: p.DType == tensor.BF16,
		Output: p.outputMap(t, rows), StoreBoxes: int32(p.storeBoxes(t)), PingPong: t.PingPongs(),
	}
	if t.Decoder == gemm8.Rounded {
		params.ColumnScales = kernels.At(gemm8.ColumnScales)
	}
	pass.Launches = append(pass.Launches, launch.Launch{Kernel: t.kernel(), Config: config, Params: params})
	p.addPartials(&pass, t.split)
	p.addGate(&pass)

	t.Decoder.StatePrecision(&pass, p.Shape, min(p.kTiles8(t)*kernels.TileK, p.K))
	pass.Description = fmt.Sprintf("8-bit wgmma on %d rows by %d columns, %d stages%s%s",
		t.Rows(), t.Tiles()*kernels.TileColumns, layout.Pipeline.Depth, t.splitNote(), t.traits())
	return pass
}
