package quantize

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const blockThreads = 256

// planner makes a problem's launches.
type planner struct {
	rule
	input        tensor.Spec
	computesAmax bool
	gpu          launch.GPU
}

func (p planner) schemeType() kernels.Type { return schemeTypes[p.rule] }

func (p planner) element() kernels.Type { return launch.TypeOf(p.input.DType) }

// globals points to the operands that only nvfp4 has.
func (p planner) globals() (amax, globalScale kernels.Pointer) {
	if p.scheme != nvfp4 {
		return kernels.Null, kernels.Null
	}
	return kernels.At("amax"), kernels.At("global_scale")
}

func clearAmax() launch.Launch {
	return launch.Launch{Kernel: kernels.ClearAmax, Params: kernels.ClearAmaxParams{Amax: kernels.At("amax")}}
}

// threadEach has a thread for each item.
func threadEach(items int64, kernel kernels.Kernel, params any) launch.Launch {
	return launch.Launch{Kernel: kernel, Config: launch.Covering(items, blockThreads, 1), Params: params}
}

func (p planner) naive() (launches []launch.Launch) {
	count, values, valueType := p.input.Elements(), kernels.At("input"), p.element()
	if p.scheme != e2m1 {
		launches, values, valueType = p.naiveScaling(), kernels.At("scaled"), kernels.F32
	}
	unpacked := kernels.At("unpacked")
	return append(launches,
		threadEach(count, kernels.NaiveRound(valueType), kernels.NaiveRoundParams{Values: values, Unpacked: unpacked, Count: count}),
		threadEach(tensor.CeilDiv(count, 2), kernels.NaivePack, kernels.NaivePackParams{Unpacked: unpacked, Codes: kernels.At("codes"), Count: count}),
	)
}

func (p planner) naiveScaling() []launch.Launch {
	count, blocks := p.input.Elements(), p.input.Elements()/p.scheme.block()
	source, maxima, factors := kernels.At("input"), kernels.At("maxima"), kernels.At("factors")
	amax, globalScale := p.globals()
	launches := []launch.Launch{
		threadEach(blocks, kernels.NaiveMaxima(p.scheme.block(), p.element()), kernels.NaiveMaximaParams{Input: source, Maxima: maxima, Blocks: blocks}),
	}
	if p.computesAmax {
		launches = append(launches, clearAmax(), threadEach(blocks, kernels.NaiveAmax, kernels.NaiveAmaxParams{Maxima: maxima, Amax: amax, Blocks: blocks}))
	}
	return append(launches,
		threadEach(blocks, kernels.NaiveScales(p.schemeType(), p.element()), kernels.NaiveScalesParams{
			Maxima: maxima, Amax: amax, Scales: kernels.At("scales"), Factors: factors, GlobalScale: globalScale, Blocks: blocks,
		}),
		threadEach(count, kernels.NaiveApply(p.schemeType(), p.element()), kernels.NaiveApplyParams{
			Input: source, Factors: factors, Scaled: kernels.At("scaled"), Count: count,
		}),
	)
}

func (p planner) fused(encoder kernels.Type) []launch.Launch {
	quantize := p.coverRuns(kernels.QuantizeFused(p.schemeType(), encoder, p.element()), blockThreads)
	if !p.computesAmax {
		return []launch.Launch{quantize}
	}
	vectors := p.input.Bytes() / kernels.VectorBytes
	find := launch.Launch{
		Kernel: kernels.FindAmax(p.element()), Config: launch.Covering(vectors, blockThreads, kernels.AmaxThreadVectors),
		Params: kernels.FindAmaxParams{Input: kernels.At("input"), Amax: kernels.At("amax"), Vectors: vectors},
	}
	find.Overlap, quantize.Overlap = p.gpu.CanOverlap(), p.gpu.CanOverlap()
	return []launch.Launch{clearAmax(), find, quantize}
}

func (p planner) floor(threads int64) (launches []launch.Launch) {
	if p.computesAmax {
		launches = append(launches, launch.Touch(kernels.At("input"), p.input.Bytes()))
	}
	return append(launches, p.coverRuns(kernels.QuantizeFloor(p.scheme.block(), p.element()), threads))
}

// coverRuns has some blocks walk backwards over what the amax pass left in the cache.
// Walking back all the way would end where the next timed pass begins, and warm its cache.
func (p planner) coverRuns(kernel kernels.Kernel, threads int64) launch.Launch {
	config := launch.Covering(p.input.Elements(), threads, kernels.RunElements)
	amax, globalScale := p.globals()
	params := kernels.QuantizeParams{
		Input: kernels.At("input"), Amax: amax, Codes: kernels.At("codes"), Scales: kernels.Null, GlobalScale: globalScale,
		Count: p.input.Elements(), Backwards: 0,
	}
	if p.scheme != e2m1 {
		params.Scales = kernels.At("scales")
	}
	if p.computesAmax {
		blockBytes := threads * kernels.RunElements * p.input.DType.Size()
		params.Backwards = uint32(min(config.Grid.X, p.gpu.CacheBytes/blockBytes))
	}
	return launch.Launch{Kernel: kernel, Config: config, Params: params}
}
