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
	return slices.Concat(check.Kept(tokens, p.Hidden, p.Hidden), kept, p.keptForQuantisers(tokens))
}

// allowance is how a variant may differ from the reference, beyond f32 accumulation and one rounding to the output type.
type allowance struct {
	// ofNorm bounds the error of its roundings. Under quantised activations, rms is their RMS. Both are relative to the norm.
	ofNorm, rms float64
	// noise, if set, adds the tests of size, gain and place.
	noise *check.Noise
	// anyRule lets it quantise x by a rule of its own.
	anyRule, roundsSums bool
}

func (p *problem) compare(passes workload.Passes, a allowance) (*check.Comparison, error) {
	a.ofNorm = a.ofNorm*hard.Coherence(passes.Data, min(p.Gate.Group, p.Hidden)) + check.F32SumError(max(p.Hidden, p.Inter))
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Width: p.Hidden, Noise: a.noise, Tolerance: check.Tolerance{
		OfValue: p.DType.Roundoff(), OfNorm: a.ofNorm, Absolute: float64(1+p.TopK) * p.DType.Smallest(),
	}}
	if c.Data == hard.RowEnds {
		c.Data = hard.ExactCodes // the down GEMM's input is dense all the same, and needs the tests of noise
	}
	if a.roundsSums {
		c.Absolute *= math.Sqrt(check.SumRoundings(p.Inter)) // each rounding of a subnormal sum
	}
	allTokens, chunk := passes.Count*p.Tokens, p.chunkTokens(passes.Count)
	for first := int64(0); first < allTokens; first += chunk {
		r := reference{problem: p, sources: passes.Sources, first: first, count: min(chunk, allTokens-first)}
		run := r.run
		if p.quantisesActivations() {
			run = func() error { return r.quantised(a, passes.Data) }
		}
		if err := run(); err != nil {
			return nil, err
		}
		if err := c.Add(check.Products, first*p.Hidden, r.count*p.Hidden); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// ownCheck is for a built-in variant.
func (p *problem) ownCheck(rounding check.Rounding) workload.Check {
	a := allowance{ofNorm: ownRoundings * p.DType.Roundoff()}
	if p.quantisesActivations() {
		a = p.withQuantisers(a, rounding, 0, "")
	} else if rounding.Weights {
		a.ofNorm *= math.Sqrt2 // rounded weights add an independent error that is no larger
	}
	return func(passes workload.Passes) (workload.Verdict, error) {
		passes.Data = cmp.Or(passes.Data, p.data)
		c, err := p.compare(passes, a)
		if err != nil {
			return workload.Verdict{}, err
		}
		return c.Verdict()
	}
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check { return p.userCheck(claims, false) }

// userCheck is told whether the kernel reads x from the harness's quantiser.
func (p *problem) userCheck(claims workload.Claims, takesCodes bool) workload.Check {
	var words []string
	if p.ActQuant().Is8Bit() {
		words = append(words, result.EightBitWeights)
	}
	var pools check.Pools
	return check.ByPrecision(claims, func(passes workload.Passes, claims workload.Claims) (workload.Verdict, float64, error) {
		passes.Data = cmp.Or(passes.Data, p.data)
		a := p.userAllowance(claims, takesCodes, passes.Data)
		if p.quantisesActivations() {
			a.noise.Pool = pools.Of(claims)
		}
		c, err := p.compare(passes, a)
		if err != nil {
			return workload.Verdict{}, 0, err
		}
		verdict, err := c.Verdict()
		return verdict, c.RelativeRMS(), err
	}, words...)
}

func (p *problem) userAllowance(claims workload.Claims, takesCodes bool, data string) allowance {
	s := p.shape
	strict, sums := s.userRoundings()*s.DType.Roundoff(), 0.0
	if claims.Allows(result.SixteenBitSums) {
		// The reference's norms count each GEMM's value too, so they stand for |value| + 2*norm at twice their size.
		sums = 2 * check.SumsShare(s.DType, check.SumRoundings(max(s.Hidden, s.Inter)))
	}
	a := allowance{ofNorm: math.Hypot(strict, sums) + claims.Tolerance}
	a.noise = check.NoiseOf(claims, strict/a.ofNorm, min(s.Hidden, s.Inter))
	a.roundsSums = a.noise != nil
	if !s.quantisesActivations() {
		return a
	}
	longest := s.Gate.Shape
	longest.K, a.anyRule = max(s.Hidden, s.Inter), !takesCodes
	return p.withQuantisers(a, check.UserRounding(longest, claims), sums, data)
}
