package gemv

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// weightRoundings is the roundoffs of the norm that a kernel gets for rounding each weight to 16 bits, as
// Marlin does. Those errors are independent, with a standard deviation of about 0.42 roundoffs of the norm, or
// 0.7 if a zero point's product is rounded too. Sums of 64 terms kept in 16 bits reach 2.4.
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

// tolerance allows f32 sums, one rounding to the output type, and a variant's own errors. The special data of
// verify has exact answers, and is allowed nothing.
func (p *problem) tolerance(own check.Tolerance) check.Tolerance {
	return check.Tolerance{
		OfValue: own.OfValue + p.DType.Roundoff(), OfNorm: own.OfNorm + check.F32SumError(p.K), Absolute: own.Absolute + p.DType.Smallest(),
		Exact: p.data != "",
	}
}

func (p *problem) compare(passes workload.Passes, own check.Tolerance) (*check.Comparison, error) {
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Tolerance: p.tolerance(own)}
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

// widen gives the reference some rows of activations, in the weights' order.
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
		c, err := p.compare(passes, own)
		if err != nil {
			return workload.Verdict{}, err
		}
		return c.Verdict()
	}
}

func (p *problem) UserCheck(claims workload.Claims) workload.Check {
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, check.Tolerance{OfNorm: weightRoundings*p.DType.Roundoff() + claims.Tolerance})
		if err != nil {
			return workload.Verdict{}, err
		}
		verdict, err := c.Verdict()
		if verdict.Fault != "" {
			verdict.Fault += c.Advice(c.OfNorm)
		}
		if verdict.Fault != "" && p.data == extremeScales {
			verdict.Fault += "; these weights pass f16's range, so a kernel that rounds them to it can require data != \"" + extremeScales + "\""
		}
		return verdict, err
	}
}
