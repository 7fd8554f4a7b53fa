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

// stepBytes is a step of one row of activations.
const stepBytes = 2 * kernels.StepK

// The workspaces.
const (
	// padded holds activations whose rows do not end where the kernel needs.
	padded = "padded"
	// partials holds the sums of a K that is split over more than one cluster.
	partials = "partials"
)

// mostFewRows is the most that the kernels for few rows take.
const mostFewRows = 2 * kernels.OctetRows

// The operands beside those of Weights.
const (
	Input, Output = "a", "output"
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

// Gather permutes so many rows of activations by Order.
func Gather(from, to kernels.Pointer, rows, k int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.GatherInputs, Config: launch.Covering(rows*k, 256, 1),
		Params: kernels.GatherInputsParams{A: from, Order: kernels.At(Order), Gathered: to, Batch: rows, K: k},
	}
}

func (p planner) pass(chosen product) ops.Pass {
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
	if chosen.parts > 1 {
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

// product is the launches that multiply.
type product struct {
	launches []launch.Launch
	split
	roundsWeights bool
	description   string
}

func (p planner) choose() product {
	switch {
	case p.suitsDirect():
		return p.directOrWgmma()
	case p.hasManyRowsOnHopper() || p.wgmmaBeatsStaged():
		return p.wgmmaCover(p.cheapestCover())
	}
	return p.staged()
}

// wgmmaBeatsStaged holds, for few rows and a wide N, only where the weights are quickest to decode on wgmma.
func (p planner) wgmmaBeatsStaged() bool {
	return p.gpu.HasWgmma() && p.Format == quant.Int4 && p.PairsRuns()
}

// directOrWgmma goes by their estimates. wgmma starts later, but can share out evenly what the direct kernels cannot.
func (p planner) directOrWgmma() product {
	s := p.cheapestDirectSplit()
	if !p.gpu.HasWgmma() || p.directOctets() == 1 {
		return p.directOver(s)
	}
	c := p.cheapestCover()
	wgmmaNS := p.coverCost(c)
	if p.rows <= mostFewRows {
		wgmmaNS += p.costs.Wgmma.FewRowsMarginNS
	}
	if wgmmaNS < p.directCost(s) {
		return p.wgmmaCover(c)
	}
	return p.directOver(s)
}

// directOver is the direct kernel, or the split one if s asks for it.
func (p planner) directOver(s split) product {
	if s == unsplit {
		return p.direct()
	}
	return p.splitDirect(s)
}

func (p planner) hasManyRowsOnHopper() bool { return p.gpu.HasWgmma() && p.rows > mostFewRows }
func (p planner) octets() int64             { return launch.Octets(p.rows) }
func (p planner) tilesPerSM() int64         { return tensor.CeilDiv(p.Tiles, p.gpu.SMs) }

// paddedK is whole half steps, unless only wgmma can be chosen, whose copy engine fills in the rest of a row.
func (p planner) paddedK() int64 {
	if p.hasManyRowsOnHopper() && !p.suitsDirect() && 2*p.K%kernels.VectorBytes == 0 {
		return p.K
	}
	return tensor.RoundUp(p.K, kernels.StepK/2)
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
