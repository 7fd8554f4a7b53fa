package quantize

import (
	"cmp"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/ops/swizzle"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// BytePlanner makes the launches that quantise the operand input into 8-bit codes, and scales. fp8-tensor reads global_scale,
// and writes no scales.
type BytePlanner struct {
	Format quant.ActQuant
	DType  tensor.DType
	// Rows of K elements make the input.
	Rows, K int64
	// Tiles is set for swizzled scales.
	Tiles *quant.ScaleTiles
	GPU   launch.GPU
}

func (p BytePlanner) count() int64          { return p.Rows * p.K }
func (p BytePlanner) element() kernels.Type { return launch.TypeOf(p.DType) }

// scaleOperands has one of the two null.
func (p BytePlanner) scaleOperands() (scales, globalScale kernels.Pointer) {
	if p.Format.HasGlobalScale() {
		return kernels.Null, kernels.At("global_scale")
	}
	return kernels.At("scales"), kernels.Null
}

// Naive finds the blocks' maxima in one kernel, and rounds in another.
func (p BytePlanner) Naive() []launch.Launch {
	if p.Format.HasGlobalScale() {
		return []launch.Launch{p.elementwise(0)}
	}
	scales, swizzling := naiveScales(p.Tiles)
	params := kernels.NaiveBytesParams{
		Input: kernels.At("input"), GlobalScale: kernels.Null, Maxima: kernels.At("maxima"), Codes: kernels.At("codes"), Scales: scales,
		Count: p.count(), K: p.K, Block: cmp.Or(p.Format.Block(), p.K),
	}
	return append([]launch.Launch{
		threadEach(p.Format.Scales("", p.Rows, p.K).Elements(), kernels.NaiveRowMaxima(p.element()), params),
		threadEach(p.count(), kernels.NaiveBytes(actquant.Rule(p.Format), p.element()), params),
	}, swizzling...)
}

// elementwise quantises under a static scale, from that element to the last.
func (p BytePlanner) elementwise(first int64) launch.Launch {
	count := p.count() - first
	return threadEach(count, kernels.NaiveBytes(actquant.Rule(p.Format), p.element()), kernels.NaiveBytesParams{
		Input: kernels.At("input").Plus(first * p.DType.Size()), GlobalScale: kernels.At("global_scale"), Maxima: kernels.Null,
		Codes: kernels.At("codes").Plus(first), Scales: kernels.Null, Count: count, K: count, Block: count,
	})
}

// Tuned reads the input once, unless a row with one scale is too long for a CTA's registers.
func (p BytePlanner) Tuned() (launches []launch.Launch) {
	scales, globalScale := p.scaleOperands()
	config := launch.Covering(runsAndPadding(p.count(), p.Tiles), blockThreads, 1)
	params := kernels.QuantizeBytesParams{
		Input: kernels.At("input"), GlobalScale: globalScale, Codes: kernels.At("codes"), Scales: scales, Count: p.count(), K: 0,
	}
	block, rowRuns := p.Format.Block(), p.K/kernels.RunElements
	switch {
	case p.Tiles != nil:
		return []launch.Launch{{
			Kernel: kernels.QuantizeSwizzledBytes(p.element()), Config: config,
			Params: kernels.QuantizeSwizzledBytesParams{Quantize: params, Tiles: swizzle.Tiles(*p.Tiles)},
		}}
	case p.Format.HasGlobalScale():
		if leftover := p.count() % kernels.RunElements; leftover > 0 {
			launches = append(launches, p.elementwise(p.count()-leftover))
		}
	case p.K%cmp.Or(block, kernels.RunElements) != 0, block == 0 && rowRuns > launch.MaxBlockThreads:
		return []launch.Launch{actquant.Of(p.Format, "input", p.DType, p.Rows, p.K).Codes(p.GPU, params.Codes, scales)}
	case block == 0:
		config, params.K = launch.Config{Grid: launch.Dim{X: p.Rows}, Block: launch.Warps(tensor.CeilDiv(rowRuns, kernels.WarpLanes))}, uint32(p.K)
	}
	return append(launches, launch.Launch{Kernel: kernels.QuantizeBytes(actquant.Rule(p.Format), p.element()), Config: config, Params: params})
}

// Floor reads the input, and writes the codes and that many bytes of scales.
func (p BytePlanner) Floor(threads, scaleBytes int64) launch.Launch {
	scales, _ := p.scaleOperands()
	words := scaleBytes / 4
	return launch.Launch{
		Kernel: kernels.QuantizeCopy(8, p.element()), Config: launch.Covering(max(runsAndPadding(p.count(), nil), words), threads, 1),
		Params: kernels.QuantizeCopyParams{ScaleWords: words, Quantize: kernels.QuantizeParams{
			Input: kernels.At("input"), Amax: kernels.Null, Codes: kernels.At("codes"), Scales: scales, GlobalScale: kernels.Null, Count: p.count(), Backwards: 0,
		}},
	}
}
