package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
	"github.com/fp4bench/fp4bench/kernels"
)

// The workspaces. All but the first two have a row for each assignment.
const (
	table, paddedInput                       = "table", "padded x"
	gateRows, upRows, gatedRows, resultsRows = "gate", "up", "gated", "results"
)

const (
	// runLength is how many activations a kernel loads at once.
	runLength    = kernels.VectorBytes / 2
	plainThreads = 256
	sumThreads   = 64
	// Blocks that cannot all run at once are kept short, so that the last ones end close together. They have at most
	// queuedWarps, each of which takes about queuedSteps.
	queuedWarps, queuedSteps = 4, 24
	// fullWave is the share of a wave that counts as filling it.
	fullWave = 0.75
)

// planner makes the launches of kernels/moe from a shape and a GPU's facts.
type planner struct {
	shape
	gpu launch.GPU
}

// groups is those that a product runs on: a stretch of the table, or with no table one for each assignment.
type groups struct {
	table         kernels.Pointer
	count, octets int64
	usesWgmma     bool
}

func (g groups) rows() int64       { return g.octets * kernels.OctetRows }
func (g groups) tableBytes() int64 { return g.count * (1 + g.rows()) * tensor.I32.Size() }

// busyBlocks is how many of a product's blocks are likely to find an expert in their group.
func (p planner) busyBlocks(g groups, blocksEach int64) int64 {
	return min(g.count, p.experts) * blocksEach
}

// octets has a second only where an expert's load is likely to need it.
func (p planner) octets() int64 {
	if p.tokens <= kernels.OctetRows || p.assignments() <= p.experts*kernels.OctetRows/2 {
		return 1
	}
	return 2
}

func (p planner) sortedGroups(octets int64) groups {
	return groups{kernels.At(table), p.mostGroups(p.assignments(), octets*kernels.OctetRows), octets, false}
}

func rowsOf(operand string, width int64) kernels.Rows {
	return kernels.Rows{First: kernels.At(operand), Pitch: int32(tensor.RoundUp(width, runLength))}
}

// acrossColumns has a column of the grid for each row, and a thread for each of its columns.
func acrossColumns(rows, columns, threads int64) launch.Config {
	return launch.Config{Grid: launch.Dim{X: rows, Y: tensor.CeilDiv(columns, threads)}, Block: launch.Dim{X: threads}}
}

func (p projection) packedName() string { return p.stackName(weights.Packed) }

// packedBytes is an expert's. Each starts on a line, as the copy engine and whole loads need.
func (p projection) packedBytes() int64 {
	return tensor.RoundUp(weights.Pack(p.Shape).Bytes(), kernels.LineBytes)
}

func (p projection) params() kernels.Projection {
	packed, globalScales := weights.Pack(p.Shape).Params(), kernels.Null
	packed.Units.Operand, packed.Records.Operand = p.packedName(), p.packedName()
	if p.Format == weights.NVFP4 {
		globalScales = kernels.At(p.stackName(weights.GlobalScale.Name))
	}
	return kernels.Projection{Weights: packed, ExpertBytes: p.packedBytes(), GlobalScales: globalScales, Biases: p.biases()}
}

func (p planner) routing() kernels.Routing {
	return kernels.Routing{Ids: kernels.At(expertIDs), Weights: kernels.At(expertWeights), TopK: int32(p.topK), Experts: int32(p.experts)}
}

func (p planner) needsPadding() bool { return p.hidden%runLength != 0 }

func (p planner) inputRows() kernels.Rows {
	if p.needsPadding() {
		return rowsOf(paddedInput, p.hidden)
	}
	return rowsOf(input, p.hidden)
}

func (p planner) pad() launch.Launch {
	pitch := int64(p.inputRows().Pitch)
	return launch.Launch{
		Kernel: kernels.PadRows, Config: launch.Covering(p.tokens*pitch, plainThreads, 1),
		Params: kernels.PadRowsParams{A: kernels.At(input), Padded: kernels.At(paddedInput), Batch: p.tokens, K: p.hidden, PaddedK: pitch},
	}
}

func (p planner) sort(g groups) launch.Launch {
	return launch.Launch{
		Kernel: kernels.MoeSort,
		Config: launch.Config{Grid: launch.Dim{X: 1}, Block: launch.Dim{X: kernels.SortThreads}, SharedBytes: p.experts * tensor.I32.Size()},
		Params: kernels.MoeSortParams{
			Routing: p.routing(), Table: g.table,
			Assignments: int32(p.assignments()), Groups: int32(g.count), GroupRows: int32(g.rows()),
		},
	}
}

// gateUp writes gateRows and upRows, or with the activation fused, gatedRows.
func (p planner) gateUp(g groups, fused bool) launch.Launch {
	left, glu := rowsOf(gateRows, p.inter), noGLU
	right := rowsOf(upRows, p.inter)
	if fused {
		left, glu = rowsOf(gatedRows, p.inter), kernelGLU(p.glu)
		right = left
	}
	layout := weights.Pack(p.gate.Shape)
	blocksEach := tensor.CeilDiv(layout.Tiles, g.sideTiles())
	return p.grouped(g, layout, blocksEach, kernels.MoeGroupedParams{
		Left: p.gate.params(), Right: p.up.params(), N: int32(p.inter), TilesApart: 0, Table: g.table, Routing: p.routing(),
		Input: p.inputRows(), AssignmentsPerRow: int32(p.topK), LeftOutput: left, RightOutput: right, Glu: glu,
		Order: g.blockOrder(blocksEach), TableIsReady: false,
	})
}

func (p planner) groupedDown(g groups) launch.Launch {
	layout, results := weights.Pack(p.down.Shape), rowsOf(resultsRows, p.hidden)
	blocksEach := tensor.CeilDiv(layout.Tiles, 2*g.sideTiles())
	return p.grouped(g, layout, blocksEach, kernels.MoeGroupedParams{
		Left: p.down.params(), Right: p.down.params(), N: int32(p.hidden), TilesApart: int32(g.sideTiles()), Table: g.table, Routing: p.routing(),
		Input: rowsOf(gatedRows, p.inter), AssignmentsPerRow: 1, LeftOutput: results, RightOutput: results, Glu: noGLU,
		Order: g.blockOrder(blocksEach), TableIsReady: true,
	})
}

func (p planner) grouped(g groups, layout weights.Layout, blocksEach int64, params kernels.MoeGroupedParams) launch.Launch {
	if g.usesWgmma {
		return p.wgmma(g, layout, blocksEach, params)
	}
	return p.onPairs(g, layout, blocksEach, params)
}

// blockOrder runs across the groups where an expert often has several: once loads pass an octet, and only wgmma
// makes its groups larger to match.
func (g groups) blockOrder(blocksEach int64) kernels.BlockOrder {
	if g.octets > 1 && !g.usesWgmma {
		return kernels.BlockOrder{Run: uint32(g.count), AcrossGroups: true}
	}
	return kernels.BlockOrder{Run: uint32(blocksEach), AcrossGroups: false}
}

// onPairs splits the steps of each pair of tiles into the most parts with which all the blocks still run at once.
func (p planner) onPairs(g groups, layout weights.Layout, pairs int64, params kernels.MoeGroupedParams) launch.Launch {
	with := func(parts, blockPairs int64) launch.Launch {
		warps := parts * blockPairs
		blocksEach := tensor.CeilDiv(pairs, blockPairs)
		l := launch.Launch{Kernel: kernels.MoeGrouped(layout.Decoder, g.octets), Config: launch.Config{
			Grid: launch.Dim{X: g.count * blocksEach}, Block: launch.Warps(warps),
			SharedBytes: warps * 2 * g.rows() * kernels.TileColumns * tensor.F32.Size(),
		}}
		own := kernels.MoePairsParams{Product: params, Pairs: int32(pairs), Parts: int32(parts), EarlyBlocks: 0, MostAreChosen: p.assignments() >= p.experts}
		own.Product.Order = g.blockOrder(blocksEach)
		if startsUnderSort := g.table != kernels.Null && params.Glu != noGLU && p.gpu.CanOverlap(); startsUnderSort {
			own.EarlyBlocks = int32(p.gpu.Wave(l))
		}
		l.Params = own
		return l
	}
	for most := int64(kernels.MaxProductWarps); most > 1; most-- {
		if l := with(launch.EvenShare(layout.Steps, most), 1); p.gpu.RunsAtOnce(l) {
			return l
		}
	}
	// Blocks that start under another kernel go where there is room first, so a thin wave would lie unevenly.
	if l := with(1, queuedWarps); p.gpu.RunsAtOnce(l) && float64(p.busyBlocks(g, tensor.CeilDiv(pairs, queuedWarps))) >= fullWave*float64(p.gpu.Wave(l)) {
		return l
	}
	parts := min(tensor.CeilDiv(layout.Steps, queuedSteps), queuedWarps)
	return with(parts, queuedWarps/parts)
}

func (p planner) activate() launch.Launch {
	gated := rowsOf(gatedRows, p.inter)
	return launch.Launch{
		Kernel: kernels.MoeActivate(launch.TypeOf(p.dtype)), Config: acrossColumns(p.assignments(), int64(gated.Pitch), plainThreads),
		Params: kernels.MoeActivateParams{
			Routing: p.routing(), Gate: rowsOf(gateRows, p.inter), Up: rowsOf(upRows, p.inter), Output: gated, Glu: kernelGLU(p.glu),
		},
	}
}

func (p planner) sum() launch.Launch {
	return launch.Launch{
		Kernel: kernels.MoeSum(launch.TypeOf(p.dtype)), Config: acrossColumns(p.tokens, tensor.CeilDiv(p.hidden, runLength), sumThreads),
		Params: kernels.MoeSumParams{Routing: p.routing(), Results: rowsOf(resultsRows, p.hidden), Output: kernels.At(output), Hidden: int32(p.hidden)},
	}
}

func (p planner) downSum() launch.Launch {
	layout := weights.Pack(p.down.Shape)
	for most := int64(kernels.MaxProductWarps); most > queuedWarps; most-- {
		if l := p.downSumWith(layout, most); p.gpu.RunsAtOnce(l) {
			return l
		}
	}
	return p.downSumWith(layout, queuedWarps)
}

func (p planner) downSumWith(layout weights.Layout, mostWarps int64) launch.Launch {
	parts := launch.EvenShare(layout.Steps, max(mostWarps/p.topK, 1))
	warps := launch.EvenShare(parts*p.topK, mostWarps)
	return launch.Launch{
		Kernel: kernels.MoeDownSum(layout.Decoder),
		Config: launch.Config{Grid: launch.Dim{X: layout.Tiles, Y: p.tokens}, Block: launch.Warps(warps), SharedBytes: warps * launch.WarpTotalsBytes(1, 1)},
		Params: kernels.MoeDownSumParams{
			Routing: p.routing(), Down: p.down.params(), Input: rowsOf(gatedRows, p.inter), Output: kernels.At(output), Hidden: int32(p.hidden), Parts: int32(parts),
		},
	}
}
