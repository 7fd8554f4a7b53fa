package gemm

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// wgmmaOctets are the heights that kernels/gemv/wgmma.cuh has. FP8 has only those up to mostFP8Octets.
var wgmmaOctets = []int64{2, 3, kernels.MostExactOctets, 6, 8, 12, mostFP8Octets, 18, 20, 32}

const mostFP8Octets = 16

// span is the tiles from first up to end.
type span struct{ first, end int64 }

// tiling is how a launch of kernels/gemv/wgmma.cuh shares out a span.
type tiling struct {
	span
	// A block has so many crews of so many warpgroups.
	octets, crews, warpgroups int64
	split
}

func (t tiling) rows() int64      { return t.octets * kernels.OctetRows }
func (t tiling) tiles() int64     { return t.warpgroups * kernels.WarpgroupWarps }
func (t tiling) consumers() int64 { return t.crews * t.warpgroups }

func (t tiling) columnBlocks() int64         { return tensor.CeilDiv(t.end-t.first, t.tiles()) }
func (p planner) realRows(t tiling) int64    { return launch.EvenShare(p.rows, t.rows()) }
func (p planner) rowBlocks(t tiling) int64   { return tensor.CeilDiv(p.rows, t.rows()) }
func (p planner) blocks(t tiling) int64      { return p.rowBlocks(t) * t.columnBlocks() }
func (p planner) weightBytes(t tiling) int64 { return t.tiles() * (p.UnitBytes + p.RecordBytes) }

func (p planner) stageBytes(t tiling) int64 { return t.rows()*stepBytes + p.weightBytes(t) }
func (p planner) mostDepth(t tiling) int64  { return p.gpu.MostPipelineDepth(p.stageBytes(t)) }

// depth has one more stage for each crew than is wanted in flight. A lone crew of few rows is soon done with
// a stage, and needs that only where the stages are few. Each slot serves one crew.
func (p planner) depth(t tiling) int64 {
	const fewStages = 3
	wanted := p.costs.InFlightBytes / p.weightBytes(t)
	if t.crews > 1 || t.octets >= kernels.MostExactOctets || wanted <= fewStages {
		wanted += t.crews
	}
	needed := tensor.RoundUp(tensor.CeilDiv(p.Steps, t.ways()), t.crews)
	return min(wanted, needed, p.mostDepth(t)) / t.crews * t.crews
}

func (p planner) mostConsumers(octets int64) int64 {
	return p.gpu.Resources(kernels.GemvWgmma(p.Decoder, octets)).MaxThreads/kernels.WarpgroupLanes - 1
}

// depthForTwoCrews is high, as each crew has only half of the stages. A lone warpgroup gains most, and makes do with fewer.
func (t tiling) depthForTwoCrews() int64 {
	if t.warpgroups == 1 {
		return kernels.MaxPipelineDepth - 2
	}
	return kernels.MaxPipelineDepth
}

func (p planner) fitsTwoCrews(t tiling) bool {
	return 2*t.warpgroups <= p.mostConsumers(t.octets) && p.mostDepth(t) >= t.depthForTwoCrews()
}

// withSecondCrew adds one where it wins by more than the cost model sees: in a deep pipeline, unless a cluster of
// wider blocks must fetch its sums, which takes longer with more threads.
func (p planner) withSecondCrew(t tiling) tiling {
	if !p.fitsTwoCrews(t) {
		return t
	}
	two := t
	two.crews = 2
	two = p.withSplit(two, t.split)
	fetches := two.clusterBlocks > 1 && !two.inbox
	if fetches && t.warpgroups > 1 || p.depth(two) < t.depthForTwoCrews() {
		return t
	}
	return two
}

// blockShapes lists the unsplit tilings, up to the first height that holds all the rows. So rows that fit
// kernels.MostExactOctets round no weight. Lower blocks than that are only for rows that fit one.
func (p planner) blockShapes() (all []tiling) {
	for _, octets := range wgmmaOctets {
		if p.Format == quant.FP8 && octets > mostFP8Octets {
			break
		}
		if octets < min(kernels.MostExactOctets, p.directOctets()) {
			continue
		}
		for warpgroups := int64(1); warpgroups <= p.mostConsumers(octets); warpgroups++ {
			t := tiling{span{0, p.Tiles}, octets, 1, warpgroups, unsplit}
			all = append(all, t)
			if p.fitsTwoCrews(t) {
				t.crews = 2
				all = append(all, t)
			}
		}
		if octets*kernels.OctetRows >= p.rows {
			break
		}
	}
	return all
}

// tilings has each shape of block on a span, with each split.
func (p planner) tilings(columns span) (all []tiling) {
	for _, t := range p.blockShapes() {
		t.span = columns
		for _, s := range p.splits(p.blocks(t)) {
			all = append(all, p.withSplit(t, s))
		}
	}
	return all
}

// withSplit keeps the split's inbox only if the stages leave room for it. A stage is worth more.
func (p planner) withSplit(t tiling, s split) tiling {
	t.split = s
	_, config := p.pipeline(t)
	t.inbox = s.inbox && config.SharedBytes+s.inboxBytes(p.realRows(t), t.tiles()) <= p.gpu.SharedBytesPerBlock
	return t
}

func (p planner) pipeline(t tiling) (kernels.PipelineShape, launch.Config) {
	tableBytes := t.consumers() * launch.WarpTotalsBytes(kernels.WarpgroupWarps, t.octets)
	return p.gpu.PipelineOf(t.consumers(), p.stageBytes(t), p.depth(t), tableBytes)
}

func (t tiling) describe(depth int32) string {
	text := fmt.Sprintf("wgmma on %d rows by %d columns, %d deep", t.rows(), t.tiles()*kernels.TileColumns, depth)
	if t.crews > 1 {
		text += fmt.Sprintf(", in %d crews", t.crews)
	}
	return text
}

func (p planner) wgmma(t tiling) product {
	pipeline, config := p.pipeline(t)
	config.Grid.X = p.blocks(t)
	t.apply(&config)
	inbox := t.addInbox(&config, p.realRows(t), t.tiles())

	problem, unitLines := p.params(), p.UnitBytes/kernels.LineBytes
	params := kernels.GemvWgmmaParams{
		Activations: kernels.TensorMap{Start: problem.A, Rows: p.rows, RowBytes: 2 * p.paddedK(), BoxRows: p.realRows(t)},
		Units: kernels.TensorMap{
			Start: problem.Weights.Units, Rows: p.Steps * p.PaddedTiles * unitLines, RowBytes: kernels.LineBytes, BoxRows: t.tiles() * unitLines,
		},
		Split:     p.splitParams(t.split, inbox),
		Tiling:    kernels.Tiling{RowBlocks: int32(p.rowBlocks(t)), ColumnBlocks: int32(t.columnBlocks())},
		BlockRows: int32(p.realRows(t)), FirstTile: int32(t.first), BlockTiles: int32(t.tiles()), Crews: int32(t.crews),
		Pipeline: pipeline,
	}
	return product{
		launches: []launch.Launch{{Kernel: kernels.GemvWgmma(p.Decoder, t.octets), Config: config, Params: params}},
		split:    t.split, roundsWeights: p.Format.IsInteger() && t.octets > kernels.MostExactOctets,
		description: t.describe(pipeline.Depth),
	}
}
