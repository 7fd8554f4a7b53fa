package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The workspaces. All but the first have a row for each assignment.
const (
	paddedInput                              = "padded x"
	gateRows, upRows, gatedRows, resultsRows = "gate", "up", Gated, "results"
)

const (
	// runLength is how many activations a kernel loads at once.
	runLength    = kernels.VectorBytes / 2
	plainThreads = 256
	sumThreads   = 64
	// A grid of several waves uses small CTAs, to shorten its tail: at most queuedWarps, of about queuedKTiles each.
	queuedWarps, queuedKTiles = 4, 24
	// fullWave is the fraction of a wave that counts as filling it.
	fullWave = 0.75
)

// planner makes the launches of kernels/moe from a shape and a GPU's facts.
type planner struct {
	Problem
	gpu      launch.GPU
	routings []routing
}

func (p Problem) plannerFor(gpu launch.GPU) planner { return planner{p, gpu, p.likelyRoutings()} }

// groups is the groups of one grouped GEMM: a range of the table, or with no table one for each assignment.
type groups struct {
	table          kernels.Pointer
	count, n8Tiles int64
	// sideTiles is the tiles of each side in a CTA on wgmma, or in a warp on mma.sync.
	sideTiles int64
	usesWgmma bool
	// largestFirst has the sort order them by size.
	largestFirst bool
}

func (g groups) rows() int64       { return g.n8Tiles * kernels.N8Rows }
func (g groups) tableBytes() int64 { return g.count * (1 + g.rows()) * tensor.I32.Size() }

// busyBlocks estimates the CTAs whose group has an expert. The others exit at once.
func (p planner) busyBlocks(g groups, blocksEach int64) int64 {
	return min(g.count, p.Experts) * blocksEach
}

// n8Tiles is 2 only where an expert is likely to get more than 8 tokens.
func (p planner) n8Tiles() int64 {
	if p.Tokens <= kernels.N8Rows || p.Assignments() <= p.Experts*kernels.N8Rows/2 {
		return 1
	}
	return 2
}

func (p planner) sortedGroups(n8Tiles int64) groups {
	return groups{table: kernels.At(Table), count: p.MaxGroups(p.Assignments(), n8Tiles*kernels.N8Rows), n8Tiles: n8Tiles, sideTiles: 1}
}

func rowsOf(operand string, width int64) kernels.Rows {
	return kernels.Rows{First: kernels.At(operand), Pitch: int32(tensor.RoundUp(width, runLength))}
}

func (p planner) routing() kernels.Routing {
	return kernels.Routing{Ids: kernels.At(ExpertIDs), Weights: kernels.At(ExpertWeights), TopK: int32(p.TopK), Experts: int32(p.Experts)}
}

func (p planner) needsPadding() bool { return p.Hidden%runLength != 0 && !p.quantises() }

// downRows is the down GEMM's input, before any gather.
func (p planner) downRows() kernels.Rows {
	if p.quantises() {
		return rowsOf(quantisedGated, p.Inter)
	}
	return rowsOf(gatedRows, p.Inter)
}

func (p planner) inputRows() kernels.Rows {
	if p.quantises() {
		return rowsOf(quantisedInput, p.Hidden)
	}
	if p.needsPadding() {
		return rowsOf(paddedInput, p.Hidden)
	}
	return rowsOf(Input, p.Hidden)
}

func (p planner) pad() launch.Launch {
	pitch := int64(p.inputRows().Pitch)
	return launch.Launch{
		Kernel: kernels.PadRows, Config: launch.Covering(p.Tokens*pitch, plainThreads, 1),
		Params: kernels.PadRowsParams{A: kernels.At(Input), Padded: kernels.At(paddedInput), Batch: p.Tokens, K: p.Hidden, PaddedK: pitch},
	}
}

func (p planner) sortsInSlices(g groups) bool {
	return g.largestFirst || p.Assignments() > kernels.SortThreads*kernels.SortThreadAssignments
}

// sort has few CTAs, as each reads all the assignments.
func (p planner) sort(g groups) launch.Launch {
	const maxBlocks = 32
	blocks := int64(1)
	if p.sortsInSlices(g) {
		blocks = min(tensor.CeilDiv(p.Assignments(), kernels.SortThreads), maxBlocks)
	}
	return launch.Launch{
		Kernel: kernels.MoeSort,
		Config: launch.Config{
			Grid: launch.Dim{X: blocks}, Block: launch.Dim{X: kernels.SortThreads},
			SharedBytes: 4 * p.Experts * tensor.I32.Size(),
		},
		Params: kernels.MoeSortParams{
			Routing: p.routing(), Table: g.table,
			Assignments: int32(p.Assignments()), Groups: int32(g.count), GroupRows: int32(g.rows()), LargestFirst: g.largestFirst,
		},
	}
}

// groupedGEMM is gate and up, or down, for any of the kernels. It has blocksEach CTAs for a group.
type groupedGEMM struct {
	layout               pack.Layout
	matrices, blocksEach int64
	params               kernels.MoeGroupedParams
}

func (p planner) gateUp(g groups, fused bool) launch.Launch {
	return p.grouped(g, p.gateUpGEMM(g, fused))
}
func (p planner) groupedDown(g groups) launch.Launch { return p.grouped(g, p.downGEMM(g)) }

// upMatrices counts the matrices of the first GEMM.
func (p planner) upMatrices() int64 { return int64(len(p.Projections()) - 1) }

// gateUpGEMM writes any gateRows and upRows, or with the activation fused, gatedRows.
func (p planner) gateUpGEMM(g groups, fused bool) groupedGEMM {
	left, glu := rowsOf(gateRows, p.Inter), noGLU
	right := rowsOf(upRows, p.Inter)
	if fused {
		left, glu = rowsOf(gatedRows, p.Inter), kernelGLU(p.GLU)
		right = left
	}
	layout, leftSide, tilesApart := pack.Of(p.Up.Shape), p.Gate, int64(0)
	if !p.GLU.HasGate() { // the sides are adjacent tiles of up
		left, leftSide, tilesApart = right, p.Up, g.sideTiles
	}
	blocksEach := tensor.CeilDiv(layout.Tiles, g.sideTiles+tilesApart)
	input, assignmentsPerRow := p.upInput()
	return groupedGEMM{layout, p.upMatrices(), blocksEach, kernels.MoeGroupedParams{
		Left: leftSide.params(), Right: p.Up.params(), N: int32(p.Inter), TilesApart: int32(tilesApart), Table: g.table, Routing: p.routing(),
		Input: input, AssignmentsPerRow: assignmentsPerRow, LeftOutput: left, RightOutput: right, Glu: glu,
		Order: g.blockOrder(blocksEach), TableIsReady: false,
	}}
}

func (p planner) downGEMM(g groups) groupedGEMM {
	layout, results := pack.Of(p.Down.Shape), rowsOf(resultsRows, p.Hidden)
	blocksEach := tensor.CeilDiv(layout.Tiles, 2*g.sideTiles)
	return groupedGEMM{layout, 1, blocksEach, kernels.MoeGroupedParams{
		Left: p.Down.params(), Right: p.Down.params(), N: int32(p.Hidden), TilesApart: int32(g.sideTiles), Table: g.table, Routing: p.routing(),
		Input: p.downInput(), AssignmentsPerRow: 1, LeftOutput: results, RightOutput: results, Glu: noGLU,
		Order: g.blockOrder(blocksEach), TableIsReady: true,
	}}
}

func (p planner) grouped(g groups, gemm groupedGEMM) launch.Launch {
	if g.usesWgmma {
		return p.wgmma(g, gemm.layout, gemm.blocksEach, gemm.params)
	}
	return p.onPairs(g, gemm.layout, gemm.blocksEach, gemm.params)
}

// blockOrder rasterises across groups where an expert often has several, so that they share its weights in L2. That is on
// mma.sync with two n8 tiles: wgmma makes its groups larger instead.
func (g groups) blockOrder(blocksEach int64) kernels.BlockOrder {
	if g.n8Tiles > 1 && !g.usesWgmma {
		return kernels.BlockOrder{Run: uint32(g.count), AcrossGroups: true}
	}
	return kernels.BlockOrder{Run: uint32(blocksEach), AcrossGroups: false}
}

// onPairs launches moe_grouped, with K split over the most warps at which the grid still fits one wave.
func (p planner) onPairs(g groups, layout pack.Layout, pairs int64, params kernels.MoeGroupedParams) launch.Launch {
	with := func(kSplits, blockPairs int64) launch.Launch {
		warps := kSplits * blockPairs
		blocksEach := tensor.CeilDiv(pairs, blockPairs)
		l := launch.Launch{Kernel: kernels.MoeGrouped(layout.Decoder, g.n8Tiles), Config: launch.Config{
			Grid: launch.Dim{X: g.count * blocksEach}, Block: launch.Warps(warps),
			SharedBytes: warps * 2 * g.rows() * kernels.TileColumns * tensor.F32.Size(),
		}}
		own := kernels.MoePairsParams{Problem: params, Pairs: int32(pairs), KSplits: int32(kSplits), EarlyBlocks: 0, MostAreChosen: p.Assignments() >= p.Experts}
		own.Problem.Order = g.blockOrder(blocksEach)
		if overlapsSort := g.table != kernels.Null && params.Glu != noGLU && p.gpu.HasPDL(); overlapsSort {
			own.EarlyBlocks = int32(p.gpu.Wave(l))
		}
		l.Params = own
		return l
	}
	for limit := int64(kernels.MaxGroupedWarps); limit > 1; limit-- {
		if l := with(launch.EvenShare(layout.KTiles, limit), 1); p.gpu.FitsOneWave(l) {
			return l
		}
	}
	// Under PDL, CTAs go to whichever SMs free up first, so a sparse wave would be unevenly spread.
	if l := with(1, queuedWarps); p.gpu.FitsOneWave(l) && float64(p.busyBlocks(g, tensor.CeilDiv(pairs, queuedWarps))) >= fullWave*float64(p.gpu.Wave(l)) {
		return l
	}
	kSplits := min(tensor.CeilDiv(layout.KTiles, queuedKTiles), queuedWarps)
	return with(kSplits, queuedWarps/kSplits)
}

func (p planner) activate() launch.Launch {
	gate, gated := rowsOf(gateRows, p.Inter), rowsOf(gatedRows, p.Inter)
	if !p.GLU.HasGate() {
		gate = rowsOf(upRows, p.Inter) // it is read and ignored
	}
	return launch.Launch{
		Kernel: kernels.MoeActivate(launch.TypeOf(p.DType)), Config: launch.AcrossColumns(p.Assignments(), int64(gated.Pitch), plainThreads),
		Params: kernels.MoeActivateParams{
			Routing: p.routing(), Gate: gate, Up: rowsOf(upRows, p.Inter), Output: gated, Glu: kernelGLU(p.GLU),
		},
	}
}

func (p planner) sum() launch.Launch {
	return launch.Launch{
		Kernel: kernels.MoeSum(launch.TypeOf(p.DType)), Config: launch.AcrossColumns(p.Tokens, tensor.CeilDiv(p.Hidden, runLength), sumThreads),
		Params: kernels.MoeSumParams{Routing: p.routing(), Results: rowsOf(resultsRows, p.Hidden), Output: kernels.At(Output), Hidden: int32(p.Hidden)},
	}
}

func (p planner) downSum() launch.Launch {
	layout := pack.Of(p.Down.Shape)
	for limit := int64(kernels.MaxGroupedWarps); limit > queuedWarps; limit-- {
		if l := p.downSumWith(layout, limit); p.gpu.FitsOneWave(l) {
			return l
		}
	}
	return p.downSumWith(layout, queuedWarps)
}

func (p planner) downSumWith(layout pack.Layout, maxWarps int64) launch.Launch {
	kSplits := launch.EvenShare(layout.KTiles, max(maxWarps/p.TopK, 1))
	warps := launch.EvenShare(kSplits*p.TopK, maxWarps)
	return launch.Launch{
		Kernel: kernels.MoeDownSum(layout.Decoder),
		Config: launch.Config{Grid: launch.Dim{X: layout.Tiles, Y: p.Tokens}, Block: launch.Warps(warps), SharedBytes: warps * launch.SharedAccumulatorBytes(1, 1)},
		Params: kernels.MoeDownSumParams{
			Routing: p.routing(), Down: p.Down.params(), Input: p.downInput(), Output: kernels.At(Output), Hidden: int32(p.Hidden), KSplits: int32(kSplits),
		},
	}
}

// noGLU makes a grouped GEMM store both its sides unchanged.
var noGLU = kernels.GLU{Activation: kernels.NoActivation, Limit: 0, Alpha: 0}

func kernelGLU(glu activation.GLU) kernels.GLU {
	return kernels.GLU{Activation: activation.Codes[glu.Name], Limit: glu.Bound(), Alpha: glu.Alpha}
}
