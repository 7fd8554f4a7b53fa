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

// fewestStages is what a buffer for the epilogue should leave, and what two consumer groups need.
const fewestStages = 4

// tiling8 is one launch of that kernel.
type tiling8 struct {
	gemm8.CTA
	split
	// halvesTail gives each output tile of the last wave to two CTAs.
	halvesTail bool
}

func (t tiling8) kernel() kernels.Kernel { return kernels.Gemm8Dense(t.Decoder.Type, t.N8Tiles) }

func (t tiling8) canReduce() bool { return t.N8Tiles <= kernels.MaxSplitN8Tiles }

// canSplit is for split-K over CTAs. With the weights as B, only consumer groups split it.
func (t tiling8) canSplit() bool { return t.canReduce() && t.Decoder != gemm8.Swapped }

// reduces reports whether partial sums meet in the stages' memory. Such a CTA is not persistent.
func (t tiling8) reduces() bool { return t.split != unsplit || t.ConsumerGroups > 1 }

// boxes counts the TMA loads of a stage's rows.
func (t tiling8) boxes() int64 {
	if t.halvesTail && t.Decoder != gemm8.Swapped {
		return 2
	}
	return 1
}

// decoders is empty for act-order, which gathers its activations after they are quantised.
func (p Problem) decoders() []gemm8.Decoder {
	if p.ActOrder {
		return nil
	}
	return gemm8.Decoders(p.Shape, p.MayRoundWeights)
}

// blockRows8 shares the rows evenly, in whole periods of the swizzle for each box.
func (p planner) blockRows8(t tiling8) int64 {
	return tensor.RoundUp(launch.EvenShare(p.Rows, t.Rows()), t.boxes()*kernels.N8Rows)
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
			t := tiling8{CTA: gemm8.CTA{Decoder: decoder, N8Tiles: n8Tiles, Sides: 1, ConsumerGroups: 1}, split: unsplit}
			for t.Warpgroups = 1; t.Warpgroups <= p.gpu.MaxConsumers(t.kernel()); t.Warpgroups++ {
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
	if !p.storesByTMA() || t.reduces() && t.Decoder != gemm8.Swapped {
		return 0
	}
	step, boxes := int64(kernels.StoreBoxMultiple), t.N8Tiles
	if t.Decoder == gemm8.Swapped {
		step *= 2
	}
	for boxes > step {
		layout, _ := t.Layout(p.gpu, p.Layout, fewestStages, gemm8.Extras{Epilogue: t.Warpgroups * boxes * kernels.SwizzleBytes})
		if layout.Pipeline.Depth == fewestStages {
			break
		}
		boxes -= step
	}
	return boxes
}

// withHalvedTail suits a tiling whose last wave fills at most half the SMs, and is not its first.
func (p planner) withHalvedTail(t tiling8) (_ tiling8, suits bool) {
	t.halvesTail = true
	rest := p.blocks8(t) - p.wholeBlocks(t)
	return t, t.N8Tiles == kernels.HalvedN8Tiles && p.wholeBlocks(t) > 0 && rest > 0 && 2*rest <= p.gpu.SMs
}

// withTwoGroups suits a tiling that leaves each consumer group a K tile, and two stages.
func (p planner) withTwoGroups(t tiling8) (_ tiling8, suits bool) {
	t.ConsumerGroups = 2
	if !t.canReduce() || t.Consumers() > p.gpu.MaxConsumers(t.kernel()) || p.KTiles < 2*t.ways() {
		return t, false
	}
	t = p.withSplit8(t, t.split)
	return t, p.hasEnoughStages(t)
}

func (p planner) hasEnoughStages(t tiling8) bool {
	layout, config := p.layout8(t)
	return int64(layout.Pipeline.Depth) >= min(fewestStages, p.kTiles8(t)) && config.SharedBytes <= p.gpu.SharedBytesPerBlock
}

// withSplit8 keeps the split's reduction buffer only if it leaves enough stages.
func (p planner) withSplit8(t tiling8, s split) tiling8 {
	if t.canSplit() {
		t.split = s
	}
	t.buffer = t.buffer && p.hasEnoughStages(t)
	return t
}

func (p planner) tilings8() (all []tiling8) {
	for _, t := range p.blockShapes8() {
		if halved, suits := p.withHalvedTail(t); suits {
			all = append(all, halved)
		}
		for _, s := range p.splits(p.blocks8(t)) {
			isOneWave := p.blocks8(t)*s.ways() <= p.gpu.UsableSMs(s.clusterBlocks)
			if s != unsplit && (!t.canSplit() || !isOneWave) {
				continue
			}
			own := p.withSplit8(t, s)
			all = append(all, own)
			if grouped, suits := p.withTwoGroups(own); suits && isOneWave {
				all = append(all, grouped)
			}
		}
	}
	return all
}

func (p planner) kTiles8(t tiling8) int64 { return tensor.CeilDiv(p.KTiles, t.ways()) }

func (p planner) grid8(t tiling8) int64 {
	switch {
	case t.reduces():
		return p.blocks8(t)
	case t.halvesTail:
		return p.gpu.SMs
	}
	return min(p.blocks8(t), p.gpu.SMs)
}

// wholeBlocks counts the output tiles that are not halved.
func (p planner) wholeBlocks(t tiling8) int64 {
	if t.halvesTail {
		return p.blocks8(t) / p.gpu.SMs * p.gpu.SMs
	}
	return p.blocks8(t)
}

func (p planner) layout8(t tiling8) (kernels.Gemm8Layout, launch.Config) {
	extras := gemm8.Extras{Epilogue: t.Warpgroups * p.storeBoxes(t) * kernels.SwizzleBytes}
	switch {
	case t.reduces():
		extras.InStages = t.TransposeBytes(t.N8Tiles)
	case !p.storesByTMA():
		extras.Epilogue = t.TransposeBytes(kernels.EpilogueN8Tiles)
	}
	if t.buffer {
		extras.Own = t.reductionBufferBytes(p.blockRows8(t), t.Tiles())
	}
	return t.Layout(p.gpu, p.Layout, p.kTiles8(t)*tensor.CeilDiv(p.blocks8(t), p.grid8(t)), extras)
}

// work8 has a second entry for a halved tail.
func (p planner) work8(t tiling8) []ops.Work {
	layout, _ := p.layout8(t)
	kTiles, groups := p.kTiles8(t), float64(t.ConsumerGroups)
	wave := func(blocks, each, rows, tiles int64) ops.Work {
		work := t.Decoder.Work(p.work(ops.Work{
			Kernel: ops.Dense8, CTAs: float64(blocks * each * t.ways()), Warps: t.Consumers() * kernels.WarpgroupWarps,
			KTiles: float64(kTiles) / groups, N8Tiles: float64(t.N8Tiles / each), Depth: float64(layout.Pipeline.Depth) / groups,
			LoadBytes: float64(kTiles * (tiles*p.TileBytes() + rows*kernels.TileK)), DRAMBytes: float64(p.Bytes()*blocks) / float64(p.blocks8(t)),
			Outputs: float64(min(rows, p.Rows) * tiles * kernels.TileColumns), Follows: each > 1,
		}, t.split))
		if t.Decoder == gemm8.Swapped {
			work.Kernel = ops.Dense8Swapped
		} else if t.reduces() {
			work.Kernel = ops.Dense8Split
		}
		return work
	}
	all := []ops.Work{wave(p.wholeBlocks(t), 1, p.blockRows8(t), t.Tiles())}
	if t.halvesTail {
		all = append(all, wave(p.blocks8(t)-p.wholeBlocks(t), 2, p.blockRows8(t)/t.boxes(), t.Tiles()*t.boxes()/2))
	}
	return all
}

// traits ends a name or a description.
func (t tiling8) traits() (text string) {
	if t.ConsumerGroups > 1 {
		text += ", 2 consumer groups"
	}
	if t.halvesTail {
		text += ", halved tail"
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
	work := append(append(p.work8(t), p.quantiserWork(1)), p.gateWork()...)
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
	buffer := noReductionBuffer
	if t.buffer {
		buffer = t.reductionBufferAt(int64(layout.OwnAt), t.Tiles())
	}
	params := kernels.Gemm8DenseParams{
		Activations: rows.TensorMap(p.blockRows8(t) / t.boxes()), PackedTiles: p.packedTilesMap(t.Tiles()),
		Split: p.splitParams(t.split, buffer), A: rows.Params(), ColumnScales: kernels.Null, Layout: layout,
		Tiling:    kernels.Tiling{RowBlocks: int32(p.rowBlocks8(t)), ColumnBlocks: int32(p.columnBlocks8(t))},
		BlockRows: int32(p.blockRows8(t)), BoxRows: int32(p.blockRows8(t) / t.boxes()), BlockTiles: int32(t.Tiles()), IsBF16: p.DType == tensor.BF16,
		Output: p.outputMap(t, rows), StoreBoxes: int32(p.storeBoxes(t)), WholeBlocks: uint32(p.wholeBlocks(t)), ConsumerGroups: int32(t.ConsumerGroups),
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
