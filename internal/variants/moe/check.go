package moe

import (
	"cmp"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// ownRoundings is an output's tolerance, in units of roundoff * norm, for rounding gate, up, their product and each expert's
// result to 16 bits. It is over six standard deviations.
const ownRoundings = 2.5

// userRoundings also allows for rounding the weights, the activation itself, and the running sum after each expert.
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
		tensor.New(lists, tensor.I32, p.MaxGroups(assignments, kernels.ReferenceListed), 1+kernels.ReferenceListed),
	}
	for _, w := range p.projections() {
		kept = append(kept, check.Scratch(w.resultsName(), assignments*w.N, kernels.ExpectedBytes))
	}
	return slices.Concat(check.Kept(tokens, p.Hidden, p.Hidden), kept)
}

// compare allows f32 accumulation, one rounding to the output type, and a further ofNorm * norm.
func (p *problem) compare(passes workload.Passes, ofNorm float64, noise *check.Noise) (*check.Comparison, error) {
	passes.Data = cmp.Or(passes.Data, p.data)
	ofNorm *= hard.Coherence(passes.Data, min(p.Gate.Group, p.Hidden))
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Width: p.Hidden, Noise: noise, Tolerance: check.Tolerance{
		OfValue: p.DType.Roundoff(), OfNorm: ofNorm + check.F32SumError(max(p.Hidden, p.Inter)), Absolute: float64(1+p.TopK) * p.DType.Smallest(),
	}}
	if noise != nil {
		c.Absolute *= math.Sqrt(check.SumRoundings(p.Inter)) // each rounding of a subnormal sum
	}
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
		roundings *= math.Sqrt2 // rounded weights add an independent error that is no larger
	}
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, roundings*p.DType.Roundoff(), nil)
		if err != nil {
			return workload.Verdict{}, err
		}
		return c.Verdict()
	}
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return check.ByPrecision(claims, p.judgeUser)
}

func (p *problem) judgeUser(passes workload.Passes, claims workload.Claims) (workload.Verdict, float64, error) {
	strict := p.userRoundings() * p.DType.Roundoff()
	ofNorm := strict
	if claims.Allows(result.SixteenBitSums) {
		// The reference's norms count each GEMM's value too, so they stand for |value| + 2*norm at twice their size.
		ofNorm = math.Hypot(strict, 2*check.SumsShare(p.DType, check.SumRoundings(max(p.Hidden, p.Inter))))
	}
	ofNorm += claims.Tolerance
	c, err := p.compare(passes, ofNorm, check.NoiseOf(claims, strict/ofNorm, min(p.Hidden, p.Inter)))
	if err != nil {
		return workload.Verdict{}, 0, err
	}
	verdict, err := c.Verdict()
	return verdict, c.RelativeRMS(), err
}
