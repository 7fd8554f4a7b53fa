package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// wgmmaN8Tiles lists the instances of kernels/gemv/wgmma.cuh. FP8 has only those up to maxFP8N8Tiles.
var wgmmaN8Tiles = []int64{2, 3, kernels.MaxExactN8Tiles, 6, 8, 12, maxFP8N8Tiles, 18, 20, 32}

const maxFP8N8Tiles = 16

func (p planner) suitsWgmma() bool { return p.gpu.HasWgmma() && p.Rows > kernels.N8Rows }

// span is the tiles in [first, end).
type span struct{ first, end int64 }

// tiling is one launch of kernels/gemv/wgmma.cuh over a span.
type tiling struct {
	span
	// warpgroups counts those in each consumer group.
	n8Tiles, consumerGroups, warpgroups int64
	split
}

func (t tiling) rows() int64      { return t.n8Tiles * kernels.N8Rows }
func (t tiling) tiles() int64     { return t.warpgroups * kernels.WarpgroupWarps }
func (t tiling) consumers() int64 { return t.consumerGroups * t.warpgroups }

func (t tiling) columnBlocks() int64       { return tensor.CeilDiv(t.end-t.first, t.tiles()) }
func (p planner) realRows(t tiling) int64  { return launch.EvenShare(p.Rows, t.rows()) }
func (p planner) rowBlocks(t tiling) int64 { return tensor.CeilDiv(p.Rows, t.rows()) }
func (p planner) blocks(t tiling) int64    { return p.rowBlocks(t) * t.columnBlocks() }
func (p planner) weightBytes(t tiling) int64 {
	return t.tiles() * p.TileBytes()
}

func (p planner) stageBytes(t tiling) int64 { return t.rows()*kTileBytes + p.weightBytes(t) }
func (p planner) maxDepth(t tiling) int64   { return p.gpu.MaxPipelineDepth(p.stageBytes(t)) }

// depth is the stages wanted in flight, plus one for each consumer group to work on. A single group with few rows releases its
// stage quickly, and needs the extra one only in a shallow pipeline. A stage always serves the same group, so depth is a multiple
// of their number.
func (p planner) depth(t tiling) int64 {
	const fewStages = 3
	wanted := p.costs.InFlightBytes / p.weightBytes(t)
	if t.consumerGroups > 1 || t.n8Tiles >= kernels.MaxExactN8Tiles || wanted <= fewStages {
		wanted += t.consumerGroups
	}
	needed := tensor.RoundUp(tensor.CeilDiv(p.KTiles, t.ways()), t.consumerGroups)
	return min(wanted, needed, p.maxDepth(t)) / t.consumerGroups * t.consumerGroups
}

func (p planner) maxConsumers(n8Tiles int64) int64 {
	return p.gpu.MaxConsumers(kernels.GemvWgmma(p.Decoder, n8Tiles))
}

// depthForTwoGroups is the stages that two consumer groups need. It is high, as each gets only half of them. Groups of one
// warpgroup gain the most, and need fewer.
func (t tiling) depthForTwoGroups() int64 {
	if t.warpgroups == 1 {
		return kernels.MaxPipelineDepth - 2
	}
	return kernels.MaxPipelineDepth
}

func (p planner) fitsTwoGroups(t tiling) bool {
	return 2*t.warpgroups <= p.maxConsumers(t.n8Tiles) && p.maxDepth(t) >= t.depthForTwoGroups()
}

// blockShapes lists the unsplit tilings, up to the first height that holds all the rows, so that a batch within
// kernels.MaxExactN8Tiles never rounds its weights. Heights below that are listed only if they hold all the rows.
func (p planner) blockShapes() (all []tiling) {
	for _, n8Tiles := range wgmmaN8Tiles {
		if p.Format.IsFP8() && n8Tiles > maxFP8N8Tiles {
			break
		}
		if n8Tiles < min(kernels.MaxExactN8Tiles, p.directN8Tiles()) {
			continue
		}
		for warpgroups := int64(1); warpgroups <= p.maxConsumers(n8Tiles); warpgroups++ {
			t := tiling{span{0, p.Tiles}, n8Tiles, 1, warpgroups, unsplit}
			all = append(all, t)
			if p.fitsTwoGroups(t) {
				t.consumerGroups = 2
				all = append(all, t)
			}
		}
		if n8Tiles*kernels.N8Rows >= p.Rows {
			break
		}
	}
	return all
}

// tilings lists every CTA shape with every split, over a span.
func (p planner) tilings(columns span) (all []tiling) {
	for _, t := range p.blockShapes() {
		t.span = columns
		for _, s := range p.splits(p.blocks(t)) {
			all = append(all, p.withSplit(t, s))
		}
	}
	return all
}

// withSplit keeps the split's reduction buffer only if it fits beside the stages. A stage is worth more.
func (p planner) withSplit(t tiling, s split) tiling {
	t.split = s
	_, config := p.pipeline(t)
	t.buffer = s.buffer && config.SharedBytes+s.reductionBufferBytes(p.realRows(t), t.tiles()) <= p.gpu.SharedBytesPerBlock
	return t
}

func (p planner) pipeline(t tiling) (kernels.PipelineShape, launch.Config) {
	epilogueBytes := t.consumers() * launch.SharedAccumulatorBytes(kernels.WarpgroupWarps, t.n8Tiles)
	return p.gpu.PipelineOf(t.consumers(), p.stageBytes(t), p.depth(t), epilogueBytes)
}

func (p planner) wgmmaWork(t tiling) ops.Work {
	kTiles, rows := tensor.CeilDiv(p.KTiles, t.ways()), p.realRows(t)
	return p.work(ops.Work{
		Kernel: ops.Wgmma, FoldsScales: p.FoldsScales(t.n8Tiles), CTAs: float64(p.blocks(t) * t.ways()), CTAsPerSM: 1,
		Warps: t.consumers() * kernels.WarpgroupWarps, KTiles: float64(kTiles) / float64(t.consumerGroups), Tiles: 1, N8Tiles: float64(t.n8Tiles),
		Depth:     float64(p.depth(t) / t.consumerGroups),
		LoadBytes: float64(kTiles * (p.weightBytes(t) + rows*kTileBytes)), DRAMBytes: float64(p.Bytes() / p.Tiles * (t.end - t.first)),
		Outputs: float64(rows * t.tiles() * kernels.TileColumns),
	}, t.split)
}

// name is rows by columns by consumer groups.
func (t tiling) name() string {
	return fmt.Sprintf("%dx%dx%d%s", t.rows(), t.tiles()*kernels.TileColumns, t.consumerGroups, t.split.name())
}

func (t tiling) describe(depth int32) string {
	text := fmt.Sprintf("wgmma on %d rows by %d columns, %d stages", t.rows(), t.tiles()*kernels.TileColumns, depth)
	if t.consumerGroups > 1 {
		text += fmt.Sprintf(", %d consumer groups", t.consumerGroups)
	}
	return text
}

// packedTilesMap has boxes of that many packed tiles.
func (p planner) packedTilesMap(tiles int64) kernels.TensorMap {
	tileLines := p.PackedTileBytes / kernels.LineBytes
	return kernels.TensorMap{Start: kernels.At(pack.Packed), Rows: p.KTiles * p.PaddedTiles * tileLines, RowBytes: kernels.LineBytes, BoxRows: tiles * tileLines}
}

func (p planner) wgmma(t tiling) mainLaunches {
	pipeline, config := p.pipeline(t)
	config.Grid.X = p.blocks(t)
	t.apply(&config)
	buffer := t.addReductionBuffer(&config, p.realRows(t), t.tiles())

	problem := p.params()
	params := kernels.GemvWgmmaParams{
		Activations: kernels.TensorMap{Start: problem.A, Rows: p.Rows, RowBytes: 2 * p.paddedK, BoxRows: p.realRows(t)},
		PackedTiles: p.packedTilesMap(t.tiles()),
		Split:       p.splitParams(t.split, buffer),
		Tiling:      kernels.Tiling{RowBlocks: int32(p.rowBlocks(t)), ColumnBlocks: int32(t.columnBlocks())},
		BlockRows:   int32(p.realRows(t)), FirstTile: int32(t.first), BlockTiles: int32(t.tiles()), ConsumerGroups: int32(t.consumerGroups),
		Pipeline: pipeline,
	}
	return mainLaunches{
		launches: []launch.Launch{{Kernel: kernels.GemvWgmma(p.Decoder, t.n8Tiles), Config: config, Params: params}},
		split:    t.split, roundsWeights: p.RoundsWeights(t.n8Tiles),
		description: t.describe(pipeline.Depth),
	}
}
