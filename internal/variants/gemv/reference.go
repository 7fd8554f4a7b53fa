package gemv

import (
	"cmp"
	"maps"
	"math"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/kernels"
)

// The reference's own scratch, beside check's.
const (
	// unordered is check.Rows before act-order's gather.
	unordered = "reference unordered"
	// quantiserProducts is check.Products for the quantiser's errors.
	quantiserProducts = "reference quantiser products"
)

func (p *problem) chunkRows(passes int64) int64 {
	return check.ChunkRows(passes*p.batch, max(p.K, p.N))
}

func (p *problem) Kept(passes int64) []tensor.Spec {
	rows := p.chunkRows(passes)
	kept := check.Kept(rows, p.K, p.N)
	if p.actOrder {
		kept = append(kept, check.Scratch(unordered, rows*p.K, 8))
	}
	if p.quantisesActivations() {
		kept = append(kept, check.Scratch(quantiserProducts, rows*p.N, kernels.ExpectedBytes))
	}
	if p.unquantised {
		kept = append(kept, p.Tensors()...)
	}
	return kept
}

// allowance is how a variant may differ from the reference.
type allowance struct {
	check.Rounding
	// more is any other error.
	more check.Tolerance
	// noise, if set, adds the tests of size, gain and place.
	noise *check.Noise
	// anyRule lets it quantise the activations by a rule of its own. The reference then leaves them unquantised.
	anyRule bool
}

// tolerance allows f32 accumulation, one rounding to the output type, and a variant's own errors. Data with exact answers gets no
// tolerance.
func (p *problem) tolerance(a allowance, data string) check.Tolerance {
	own := a.Tolerance(p.DType).Plus(a.more)
	const largestWeight = 4 * quant.SyntheticDeviation
	if data == hard.Outliers && own.OfNorm > 0 {
		// Rounding zero point * scale, or rounding to INT8, leaves a small weight off by up to this, which the norm does not count.
		roundoff := p.DType.Roundoff()
		if a.WeightsTo8Bits {
			roundoff = 0x1p-7
		}
		own.Absolute += 2 * float64(hard.Massive*p.rows().Fitted(data).Deviation) * largestWeight * roundoff
	}
	if a.Activations {
		own.Absolute += 2 * math.Sqrt(float64(p.K)) * largestWeight * p.DType.Smallest() // code * scale may be subnormal
	}
	return check.Tolerance{
		OfValue: own.OfValue + p.DType.Roundoff(), OfNorm: own.OfNorm*hard.Coherence(data, min(p.Group, p.K)) + check.F32SumError(p.K),
		Absolute: own.Absolute + p.DType.Smallest(), Exact: p.hasExactAnswers(),
	}
}

func (p *problem) compare(passes workload.Passes, a allowance) (*check.Comparison, error) {
	passes.Data = cmp.Or(passes.Data, p.data)
	c := &check.Comparison{Device: p.dev, Passes: passes, DType: p.DType, Tolerance: p.tolerance(a, passes.Data), Width: p.N, Noise: a.noise}
	allRows, chunk := passes.Count*p.batch, p.chunkRows(passes.Count)
	for first := int64(0); first < allRows; first += chunk {
		rows := min(chunk, allRows-first)
		if err := p.expect(passes.Sources, first, rows, a.anyRule); err != nil {
			return nil, err
		}
		if err := c.Add(check.Products, first*p.N, rows*p.N); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// expect fills check.Products for some rows. For any rule, it also fills quantiserProducts.
func (p *problem) expect(sources device.Buffers, first, rows int64, anyRule bool) error {
	if !anyRule {
		return p.multiply(sources, first, rows, check.QuantisedValues)
	}
	if err := p.multiply(sources, first, rows, check.Unquantised); err != nil {
		return err
	}
	aside := maps.Clone(sources)
	aside[check.Products] = sources[quantiserProducts]
	if err := p.multiply(aside, first, rows, check.QuantiserErrorBounds); err != nil {
		return err
	}
	if err := check.AllowAnyRule(p.dev, sources, check.Products, quantiserProducts, rows*p.N); err != nil {
		return err
	}
	return p.multiply(aside, first, rows, check.QuantiserErrors)
}

// multiply takes that part of the activations. They are quantised in their own order, and then put in the weights'.
func (p *problem) multiply(sources device.Buffers, first, rows int64, part check.Part) error {
	if err := check.Widen(p.dev, sources, kernels.At("a").Plus(first*p.K*p.DType.Size()), p.DType, rows*p.K); err != nil {
		return err
	}
	if err := (check.Quantiser{Shape: p.Shape, Name: "a"}).Replace(p.dev, sources, check.Rows, rows, part); err != nil {
		return err
	}
	if p.actOrder {
		if err := check.Permute(p.dev, sources, order, unordered, rows, p.K); err != nil {
			return err
		}
	}
	return check.Multiply(p.dev, sources, check.WeightsOf(p.Shape), rows)
}

// plainRounding is that of a variant made by onPlainRows.
func (s shape) plainRounding() check.Rounding {
	return check.Rounding{Activations: s.quantisesActivations()}
}

// checker is for a built-in variant.
func (p *problem) checker(rounding check.Rounding, more check.Tolerance) workload.Check {
	a := allowance{Rounding: rounding, more: more}
	if rounding.IsCoarse() {
		a.noise = rounding.Noise(p.Shape)
	}
	return func(passes workload.Passes) (workload.Verdict, error) {
		c, err := p.compare(passes, a)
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
