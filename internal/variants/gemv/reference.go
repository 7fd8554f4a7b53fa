package gemv

import (
	"cmp"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// weightRoundings is the tolerance, in units of roundoff * norm, for rounding each weight to 16 bits, as Marlin does. Those
// errors are independent, with a standard deviation of about 0.42 units, or 0.7 if zero point * scale is rounded too.
// Accumulating 64 terms in 16 bits reaches 2.4.
const weightRoundings = 5

func (p *problem) chunkRows(passes int64) int64 {
	return check.ChunkRows(passes*p.batch, max(p.K, p.N))
}

func (p *problem) Kept(passes int64) []tensor.Spec {
	kept := check.Kept(p.chunkRows(passes), p.K, p.N)
	if p.actOrder {
		kept = append(kept, tensor.New(referenceGathered, p.DType, p.chunkRows(passes), p.K))
	}
	if p.unquantised {
		kept = append(kept, p.Tensors()...)
	}
	return kept
}

// tolerance allows f32 accumulation, one rounding to the output type, and a variant's own errors. Data with exact answers gets no
// tolerance.
func (p *problem) tolerance(own check.Tolerance, data string) check.Tolerance {
	if data == hard.Outliers && own.OfNorm > 0 {
		// Rounding zero point * scale leaves a weight of zero off by up to this, which the norm does not count.
		const largestWeight = 4 * quant.SyntheticDeviation
		own.Absolute += 2 * hard.Massive * largestWeight * p.DType.Roundoff()
	}
	return check.Tolerance{
		OfValue: own.OfValue + p.DType.Roundoff(), OfNorm: own.OfNorm*hard.Coherence(data, min(p.Group, p.K)) + check.F32SumError(p.K),
		Absolute: own.Absolute + p.DType.Smallest(), Exact: p.hasExactAnswers(),
	}
}

func (p *problem) compare(passes workload.Passes, own check.Tolerance, noise *check.Noise) (*check.Comparison, error) {
	passes.Data = cmp.Or(passes.Data, p.data)
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Tolerance: p.tolerance(own, passes.Data), Width: p.N, Noise: noise}
	allRows, chunk := passes.Count*p.batch, p.chunkRows(passes.Count)
	for first := int64(0); first < allRows; first += chunk {
		rows := min(chunk, allRows-first)
		if err := p.widen(passes.Sources, first, rows); err != nil {
			return nil, err
		}
		if err := check.Multiply(p.dev, passes.Sources, check.WeightsOf(p.Shape), rows); err != nil {
			return nil, err
		}
		if err := c.Add(check.Products, first*p.N, rows*p.N); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// widen converts rows of activations to f64 for the reference, in the weights' order.
func (p *problem) widen(sources device.Buffers, first, rows int64) error {
	from := kernels.At("a").Plus(first * p.K * p.DType.Size())
	if p.actOrder {
		if err := p.gather(sources, from, referenceGathered, rows); err != nil {
			return err
		}
		from = kernels.At(referenceGathered)
	}
	return check.Widen(p.dev, sources, from, p.DType, rows*p.K)
}

func (p *problem) checker(own check.Tolerance) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, own, nil)
		if err != nil {
			return workload.Verdict{}, err
		}
		return c.Verdict()
	}
}

// sumsTolerance allows so many roundings of the running sum to 16 bits.
func (p *problem) sumsTolerance(roundings float64) check.Tolerance {
	share := check.SumsShare(p.DType, roundings)
	return check.Tolerance{OfValue: share, OfNorm: 2 * share, Absolute: roundings * p.DType.Smallest()}
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return check.ByPrecision(claims, p.judgeUser)
}

func (p *problem) judgeUser(passes workload.Passes, claims workload.Claims) (workload.Verdict, float64, error) {
	var own check.Tolerance
	if claims.Allows(result.SixteenBitSums) {
		if p.data == cancelling {
			return workload.Verdict{Notes: []string{"it is not checked, as 16-bit sums cannot hold these partial sums"}}, 0, nil
		}
		own = p.sumsTolerance(check.SumRoundings(p.K))
	}
	strict := weightRoundings * p.DType.Roundoff()
	own.OfNorm = math.Hypot(own.OfNorm, strict) + claims.Tolerance
	c, err := p.compare(passes, own, check.NoiseOf(claims, strict/own.OfNorm, p.K))
	if err != nil {
		return workload.Verdict{}, 0, err
	}
	verdict, err := c.Verdict()
	if verdict.Fault != "" && p.data == extremeScales {
		verdict.Fault += "; these weights pass f16's range, so a kernel that rounds them to it can require data != \"" + extremeScales + "\""
	}
	return verdict, c.RelativeRMS(), err
}
