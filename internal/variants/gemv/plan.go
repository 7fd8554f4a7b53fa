package gemv

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/weights"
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

// Pass is the tuned variant's work for some number of rows. Its launches read the operands a, weights.Packed
// and any weights.GlobalScale, and write output.
type Pass struct {
	Launches []launch.Launch
	// Workspaces has the bytes of each.
	Workspaces map[string]int64
	// RoundsWeights says that each weight is rounded to 16 bits, with its scale in it.
	RoundsWeights bool
	Description   string
}

// Plan follows a rule and not a trial, because the order of the sums, and so the output's bits, depend on it.
func Plan(layout weights.Layout, rows int64, gpu launch.GPU) Pass {
	p := planner{layout, rows, gpu}
	return p.pass(p.choose())
}

func (p planner) pass(chosen product) Pass {
	pass := Pass{Workspaces: map[string]int64{}}
	if p.paddedK() != p.K {
		pass.Workspaces[padded] = 2 * p.rows * p.paddedK()
		pass.Launches = append(pass.Launches, launch.Launch{
			Kernel: kernels.PadRows, Config: launch.Covering(p.rows*p.paddedK(), 256, 1),
			Params: kernels.PadRowsParams{A: kernels.At("a"), Padded: kernels.At(padded), Batch: p.rows, K: p.K, PaddedK: p.paddedK()},
		})
	}
	pass.Launches = append(pass.Launches, chosen.launches...)
	if chosen.parts > 1 {
		pass.Workspaces[partials] = p.partialBytes(chosen.split)
		pass.Launches = append(pass.Launches, p.addPartials(chosen.split))
	}
	pass.RoundsWeights, pass.Description = chosen.roundsWeights, chosen.description+chosen.splitNote()
	return pass
}

// planner shapes one of the tuned kernels for a problem.
type planner struct {
	weights.Layout
	rows int64
	gpu  launch.GPU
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
	return p.gpu.HasWgmma() && p.Format == weights.Int4 && p.PairsRuns()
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
		wgmmaNS += wgmmaMarginNS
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
		Weights: p.Params(), Batch: int32(p.rows), N: int32(p.N), RowBytes: uint32(2 * p.paddedK()),
		A: kernels.At("a"), GlobalScale: kernels.Null, Output: kernels.At("output"),
	}
	if p.Format == weights.NVFP4 {
		params.GlobalScale = kernels.At(weights.GlobalScale.Name)
	}
	if p.paddedK() != p.K {
		params.A = kernels.At(padded)
	}
	return params
}
