// Package gemm plans the tuned kernels of kernels/gemv: activations times quantised weights.
package gemm

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm8"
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

// The operands beside those of Weights.
const (
	Input  = "a"
	Output = "output"
	// Bias is [N] and Residual [Rows, N], in the output's dtype.
	Bias     = "bias"
	Residual = "residual"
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
	// AddsBias and AddsResidual make the epilogue add those operands, before it rounds.
	AddsBias, AddsResidual bool
	// Gated takes alternate tiles as gate and up, and makes the output silu(gate) * up, of N / 2 columns. It has no residual.
	Gated bool
	// Chained lets the GEMM start under the stream's previous kernel. A benchmark's passes must not.
	Chained bool
	// MayRoundWeights is the precision 8bit-weights.
	MayRoundWeights bool
	// GemmOnly moves the activations' quantiser from the pass's Launches to its Untimed.
	GemmOnly bool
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
	if slices.Contains(p.decoders(), gemm8.Rounded) {
		weights = append(weights, gemm8.ColumnScalesOf(p.Layout))
	}
	if p.ActQuant.HasGlobalScale() {
		weights = append(weights, ops.Unpacked(quant.ActGlobalScale(Input)))
	}
	if p.ActOrder {
		weights = append(weights, ops.Unpacked(tensor.New(Order, tensor.I32, p.K)))
	}
	return weights
}

// Plan chooses by a cost model and does not autotune, because the output's bits depend on the order of accumulation.
func (p Problem) Plan(gpu launch.GPU) ops.Pass {
	return ops.CostsOf(gpu).Cheapest(p.Candidates(gpu)).Pass()
}

// Gather permutes each row of activations by Order.
func Gather(from, to kernels.Pointer, rows, k int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.GatherInputs, Config: launch.Covering(rows*k, 256, 1),
		Params: kernels.GatherInputsParams{A: from, Order: kernels.At(Order), Gathered: to, Batch: rows, K: k},
	}
}

func (p planner) pass(chosen mainLaunches, gates bool) ops.Pass {
	pass := ops.Pass{RoundsWeights: chosen.roundsWeights, Description: chosen.description + chosen.splitNote()}
	if p.ActQuant != quant.ActNone {
		p.quantiseToValues(&pass)
	}
	if p.ActOrder {
		pass.Launches = append(pass.Launches, Gather(p.ungathered(), p.input(), p.Rows, p.K))
	}
	if p.paddedK != p.K {
		pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: padded, Bytes: 2 * p.Rows * p.paddedK})
		pass.Launches = append(pass.Launches, launch.Launch{
			Kernel: kernels.PadRows, Config: launch.Covering(p.Rows*p.paddedK, 256, 1),
			Params: kernels.PadRowsParams{A: p.input(), Padded: kernels.At(padded), Batch: p.Rows, K: p.K, PaddedK: p.paddedK},
		})
	}
	for i, l := range chosen.launches {
		if i == 0 && p.startsEarly() {
			l = p.early(l)
		}
		if p.Gated && gates {
			l = p.gating(l)
		}
		pass.Launches = append(pass.Launches, l)
	}
	p.addPartials(&pass, chosen.split)
	if !gates {
		p.addGate(&pass)
	}
	if p.ActOrder {
		pass.Workspaces = append(pass.Workspaces, ops.Workspace{Name: Gathered, Bytes: 2 * p.Rows * p.K})
	}
	return pass
}

// planner tiles a problem for one GPU.
type planner struct {
	Problem
	gpu   launch.GPU
	costs *ops.Costs
	// paddedK is the length of a row of activations, as the GEMM reads it.
	paddedK int64
}

func (p Problem) plannerFor(gpu launch.GPU) planner {
	return planner{p, gpu, ops.CostsOf(gpu), tensor.RoundUp(p.K, kernels.TileK/2)}
}

// withTMA pads less: 16-byte rows are enough, because TMA zero-fills the rest of a K tile.
func (p planner) withTMA() planner {
	if 2*p.K%kernels.VectorBytes == 0 {
		p.paddedK = p.K
	}
	return p
}

// input is the activations in the weights' order of K.
func (p planner) input() kernels.Pointer {
	if p.ActOrder {
		return kernels.At(Gathered)
	}
	return p.ungathered()
}

func (p planner) ungathered() kernels.Pointer {
	if p.ActQuant != quant.ActNone {
		return kernels.At(quantised)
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

func optional(exists bool, operand string) kernels.Pointer {
	if exists {
		return kernels.At(operand)
	}
	return kernels.Null
}

func (p planner) output() kernels.OutputParams {
	output := kernels.OutputParams{
		Values: kernels.At(Output), Bias: optional(p.AddsBias, Bias), Residual: optional(p.AddsResidual, Residual), N: uint32(p.N), Pitch: uint32(p.N),
	}
	if p.Gated {
		output.Pitch /= 2
	}
	return output
}

func (p planner) params() kernels.GemvParams {
	params := kernels.GemvParams{
		Weights: p.At(kernels.At(pack.Packed)), Batch: int32(p.Rows), RowBytes: uint32(2 * p.paddedK),
		A: p.input(), GlobalScale: optional(p.Format.HasGlobalScale(), quant.GlobalScale.Name),
		Output: p.product(), Gated: false, Early: notEarly,
	}
	if p.paddedK != p.K {
		params.A = kernels.At(padded)
	}
	return params
}
