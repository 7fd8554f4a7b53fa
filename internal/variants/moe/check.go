package moe

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// ownRoundings is the roundoffs of its norm that an output may be off by, with gate, up, their product and each
// expert's result in 16 bits. It is over six standard deviations.
const ownRoundings = 2.5

// userRoundings is also for the weights and the activation alone, and for a sum that is rounded after each expert.
func (s shape) userRoundings() float64 { return 3 + math.Sqrt(float64(s.TopK)) }

// chunkTokens is how many tokens the reference takes at a time, so that its memory stays small beside the problem's.
func (p *problem) chunkTokens(passes int64) int64 {
	const chunkValues = 1 << 22
	return min(passes*p.Tokens, max(chunkValues/(p.TopK*max(p.Hidden, p.Inter)), 1))
}

func (p *problem) Kept(passes int64) []tensor.Spec {
	tokens := p.chunkTokens(passes)
	assignments := tokens * p.TopK
	kept := []tensor.Spec{
		check.Scratch(gatedValues, assignments*p.Inter, 8), check.Scratch(gatedSizes, assignments*p.Inter, 8),
		tensor.New(lists, tensor.I32, p.MostGroups(assignments, kernels.ReferenceListed), 1+kernels.ReferenceListed),
	}
	for _, w := range p.projections() {
		kept = append(kept, check.Scratch(w.productsName(), assignments*w.N, kernels.ExpectedBytes))
	}
	return slices.Concat(check.Kept(tokens, p.Hidden, p.Hidden), kept)
}

// compare allows f32 sums, one rounding to the output type, and a further share of the norm.
func (p *problem) compare(passes workload.Passes, ofNorm float64) (*check.Comparison, error) {
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Tolerance: check.Tolerance{
		OfValue: p.DType.Roundoff(), OfNorm: ofNorm + check.F32SumError(max(p.Hidden, p.Inter)), Absolute: float64(1+p.TopK) * p.DType.Smallest(),
	}}
	allTokens, chunk := passes.Count*p.Tokens, p.chunkTokens(passes.Count)
	for first := int64(0); first < allTokens; first += chunk {
		r := reference{problem: p, sources: passes.Sources, first: first, count: min(chunk, allTokens-first)}
		if err := r.run(); err != nil {
			return nil, err
		}
		if err := c.Add(check.Products, first*p.Hidden, r.count*p.Hidden); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (p *problem) ownCheck(roundsWeights bool) workload.Check {
	roundings := ownRoundings
	if roundsWeights {
		roundings *= math.Sqrt2 // each sum's error then has a second part, independent and no larger
	}
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, roundings*p.DType.Roundoff())
		if err != nil {
			return workload.Verdict{}, err
		}
		return c.Verdict()
	}
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, p.userRoundings()*p.DType.Roundoff()+claims.Tolerance)
		if err != nil {
			return workload.Verdict{}, err
		}
		verdict, err := c.Verdict()
		if verdict.Fault != "" {
			verdict.Fault += c.Advice(c.OfNorm)
		}
		return verdict, err
	}
}
