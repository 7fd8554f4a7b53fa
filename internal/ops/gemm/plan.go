// Package gemm plans the tuned kernels of kernels/gemv: 16-bit activations times quantised weights.
package gemm

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// kTileBytes is one K tile of one row of activations.
const kTileBytes = 2 * kernels.TileK

// The workspaces.
const (
	// padded holds the activations with their rows zero-padded to paddedK.
	padded = "padded"
	// partials holds each cluster's partial sums, where K is split over several clusters.
	partials = "partials"
)

// maxFewRows is the batch above which Hopper always considers wgmma, and never gemv_staged.
const maxFewRows = 2 * kernels.N8Rows

// The operands beside those of Weights.
const (
	Input  = "a"
	Output = "output"
	// Order gives, for each row of act-order weights, its column in Input.
	Order = "order"
	// Gathered is the workspace for Input in that order.
	Gathered = "gathered"
)

// Problem is Rows of activations times a packed matrix.
type Problem struct {
	pack.Layout
	Rows     int64
	ActOrder bool
}

// Weights lists the operands that do not change between passes. They do not depend on Rows.
func (p Problem) Weights() []ops.Weight {
	weights := []ops.Weight{{
		Name: pack.Packed, Bytes: p.Bytes(), DTypeDependent: p.DTypeDependent(),
		Repack: func() []launch.Launch { return []launch.Launch{p.Repack(p.Source(), kernels.At(pack.Packed))} },
	}}
	if p.Format.HasGlobalScale() {
		weights = append(weights, ops.Unpacked(quant.GlobalScale))
	}
	if p.ActOrder {
		weights = append(weights, ops.Unpacked(tensor.New(Order, tensor.I32, p.K)))
	}
	return weights
}

// Plan chooses by a cost model and does not autotune, because the output's bits depend on the order of accumulation.
func (p Problem) Plan(gpu launch.GPU) ops.Pass {
	planner := p.plannerFor(gpu)
	return planner.pass(planner.choose())
}

// Gather permutes each row of activations by Order.
func Gather(from, to kernels.Pointer, rows, k int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.GatherInputs, Config: launch.Covering(rows*k, 256, 1),
		Params: kernels.GatherInputsParams{A: from, Order: kernels.At(Order), Gathered: to, Batch: rows, K: k},
	}
}

func (p planner) pass(chosen mainLaunches) ops.Pass {
	pass := ops.Pass{RoundsWeights: chosen.roundsWeights, Description: chosen.description + chosen.splitNote()}
	if p.actOrder {
		pass.Launches = append(pass.Launches, Gather(kernels.At(Input), p.input(), p.rows, p.K))
	}
	if p.paddedK() != p.K {
		pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: padded, Bytes: 2 * p.rows * p.paddedK()})
		pass.Launches = append(pass.Launches, launch.Launch{
			Kernel: kernels.PadRows, Config: launch.Covering(p.rows*p.paddedK(), 256, 1),
			Params: kernels.PadRowsParams{A: p.input(), Padded: kernels.At(padded), Batch: p.rows, K: p.K, PaddedK: p.paddedK()},
		})
	}
	pass.Launches = append(pass.Launches, chosen.launches...)
	if chosen.clusters > 1 {
		pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: partials, Bytes: p.partialBytes(chosen.split)})
		pass.Launches = append(pass.Launches, p.addPartials(chosen.split))
	}
	if p.actOrder {
		pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: Gathered, Bytes: 2 * p.rows * p.K})
	}
	return pass
}

// planner tiles a problem for one GPU.
type planner struct {
	pack.Layout
	rows     int64
	actOrder bool
	gpu      launch.GPU
	costs    *ops.Costs
}

func (p Problem) plannerFor(gpu launch.GPU) planner {
	return planner{p.Layout, p.Rows, p.ActOrder, gpu, ops.CostsOf(gpu)}
}

// input is the activations in the weights' order of K.
func (p planner) input() kernels.Pointer {
	if p.actOrder {
		return kernels.At(Gathered)
	}
	return kernels.At(Input)
}

// mainLaunches is a pass's GEMM, without the gather, padding or add_partials around it.
type mainLaunches struct {
	launches []launch.Launch
	split
	roundsWeights bool
	description   string
}

func (p planner) choose() mainLaunches {
	switch {
	case p.suitsDirect():
		return p.directOrWgmma()
	case p.hasManyRowsOnHopper() || p.wgmmaBeatsStaged():
		return p.wgmmaLaunches(p.cheapestSchedule())
	}
	return p.staged()
}

// wgmmaBeatsStaged is for few rows and a wide N. There wgmma wins only for the weights that are cheapest to decode.
func (p planner) wgmmaBeatsStaged() bool {
	return p.gpu.HasWgmma() && p.Format == quant.Int4 && p.PairsRuns()
}

// directOrWgmma picks the lower estimate. wgmma has the longer prologue, but balances shapes that the direct kernels cannot.
func (p planner) directOrWgmma() mainLaunches {
	s := p.cheapestDirectSplit()
	if !p.gpu.HasWgmma() || p.directN8Tiles() == 1 {
		return p.directOver(s)
	}
	c := p.cheapestSchedule()
	wgmmaNS := p.scheduleCost(c)
	if p.rows <= maxFewRows {
		wgmmaNS += p.costs.Wgmma.FewRowsMarginNS
	}
	if wgmmaNS < p.directCost(s) {
		return p.wgmmaLaunches(c)
	}
	return p.directOver(s)
}

// directOver is gemv_direct, or gemv_split if s splits K.
func (p planner) directOver(s split) mainLaunches {
	if s == unsplit {
		return p.direct()
	}
	return p.splitDirect(s)
}

func (p planner) hasManyRowsOnHopper() bool { return p.gpu.HasWgmma() && p.rows > maxFewRows }
func (p planner) n8Tiles() int64            { return launch.N8Tiles(p.rows) }
func (p planner) tilesPerSM() int64         { return tensor.CeilDiv(p.Tiles, p.gpu.SMs) }

// paddedK rounds K up to half a K tile. If only wgmma can be chosen, 16-byte rows are enough, because TMA zero-fills the rest.
func (p planner) paddedK() int64 {
	if p.hasManyRowsOnHopper() && !p.suitsDirect() && 2*p.K%kernels.VectorBytes == 0 {
		return p.K
	}
	return tensor.RoundUp(p.K, kernels.TileK/2)
}

func (p planner) params() kernels.GemvParams {
	params := kernels.GemvParams{
		Weights: p.At(kernels.At(pack.Packed)), Batch: int32(p.rows), N: int32(p.N), RowBytes: uint32(2 * p.paddedK()),
		A: p.input(), GlobalScale: kernels.Null, Output: kernels.At(Output),
	}
	if p.Format.HasGlobalScale() {
		params.GlobalScale = kernels.At(quant.GlobalScale.Name)
	}
	if p.paddedK() != p.K {
		params.A = kernels.At(padded)
	}
	return params
}
