// Package quantize plans the kernels of kernels/quantize, which pack a tensor into FP4 or 8-bit codes and block scales.
package quantize

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/swizzle"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

const blockThreads = 256

// Planner makes the launches that quantise the operand input into FP4 codes, scales and global_scale.
type Planner struct {
	Format quant.Format
	Recipe string
	Input  tensor.Spec
	// ComputesAmax makes amax a workspace, where otherwise it is an input.
	ComputesAmax bool
	// Tiles is set for swizzled scales.
	Tiles *quant.ScaleTiles
	GPU   launch.GPU
}

// RowMajorScales is the workspace from which the naive kernels swizzle.
const RowMajorScales = "row-major scales"

// naiveScales gives where the naive kernels write row-major scales, and any launch that must follow.
func naiveScales(tiles *quant.ScaleTiles) (kernels.Pointer, []launch.Launch) {
	if tiles == nil {
		return kernels.At("scales"), nil
	}
	return kernels.At(RowMajorScales), []launch.Launch{swizzle.Scales(*tiles, kernels.At("scales"), kernels.At(RowMajorScales))}
}

// runsAndPadding counts a fused kernel's threads: whole warps for the runs, and then one for each byte of padding.
func runsAndPadding(count int64, tiles *quant.ScaleTiles) int64 {
	runs := tensor.CeilDiv(count, kernels.RunElements)
	if tiles == nil {
		return runs
	}
	return tensor.RoundUp(runs, kernels.WarpLanes) + tiles.Padding()
}

type recipe struct {
	format quant.Format
	name   string
}

// schemeTypes names each recipe in kernels/quantize/schemes.cuh.
var schemeTypes = map[recipe]kernels.Type{
	{quant.E2M1, quant.Torchao}:            kernels.E2M1Scheme,
	{quant.NVFP4, quant.Torchao}:           kernels.TorchaoNVFP4Scheme,
	{quant.MXFP4, quant.Torchao}:           kernels.TorchaoMXFP4Scheme,
	{quant.NVFP4, quant.CompressedTensors}: kernels.CompressedTensorsNVFP4Scheme,
	{quant.MXFP4, quant.CompressedTensors}: kernels.CompressedTensorsMXFP4Scheme,
	{quant.NVFP4, quant.ModelOpt}:          kernels.ModelOptNVFP4Scheme,
	{quant.MXFP4, quant.ModelOpt}:          kernels.ModelOptMXFP4Scheme,
}

func (p Planner) schemeType() kernels.Type { return schemeTypes[recipe{p.Format, p.Recipe}] }

// Plan is the tuned variant.
func (p Planner) Plan() ops.Pass {
	pass := ops.Pass{Launches: p.Fused(kernels.TunedEncoder)}
	if p.ComputesAmax {
		pass.Workspaces = []ops.Workspace{{Name: "amax", Bytes: tensor.F32.Size()}}
	}
	return pass
}

func (p Planner) element() kernels.Type { return launch.TypeOf(p.Input.DType) }

// globals points to the operands that only nvfp4 has.
func (p Planner) globals() (amax, globalScale kernels.Pointer) {
	if !p.Format.HasGlobalScale() {
		return kernels.Null, kernels.Null
	}
	return kernels.At("amax"), kernels.At("global_scale")
}

func clearAmax() launch.Launch {
	return launch.Launch{Kernel: kernels.ClearAmax, Params: kernels.ClearAmaxParams{Amax: kernels.At("amax")}}
}

// threadEach launches a thread for each item.
func threadEach(items int64, kernel kernels.Kernel, params any) launch.Launch {
	return launch.Launch{Kernel: kernel, Config: launch.Covering(items, blockThreads, 1), Params: params}
}

// Naive has a kernel for each step, with intermediates in memory.
func (p Planner) Naive() (launches []launch.Launch) {
	count, values, valueType := p.Input.Elements(), kernels.At("input"), p.element()
	if p.Format.IsFP4() {
		launches, values, valueType = p.naiveScaling(), kernels.At("scaled"), kernels.F32
	}
	unpacked := kernels.At("unpacked")
	return append(launches,
		threadEach(count, kernels.NaiveRound(valueType), kernels.NaiveRoundParams{Values: values, Unpacked: unpacked, Count: count}),
		threadEach(tensor.CeilDiv(count, 2), kernels.NaivePack, kernels.NaivePackParams{Unpacked: unpacked, Codes: kernels.At("codes"), Count: count}),
	)
}

func (p Planner) naiveScaling() []launch.Launch {
	count, blocks := p.Input.Elements(), p.Input.Elements()/p.Format.Block()
	source, maxima, factors := kernels.At("input"), kernels.At("maxima"), kernels.At("factors")
	amax, globalScale := p.globals()
	launches := []launch.Launch{
		threadEach(blocks, kernels.NaiveMaxima(p.Format.Block(), p.element()), kernels.NaiveMaximaParams{Input: source, Maxima: maxima, Blocks: blocks}),
	}
	if p.ComputesAmax {
		launches = append(launches, clearAmax(), threadEach(blocks, kernels.NaiveAmax, kernels.NaiveAmaxParams{Maxima: maxima, Amax: amax, Blocks: blocks}))
	}
	scales, swizzling := naiveScales(p.Tiles)
	launches = append(launches,
		threadEach(blocks, kernels.NaiveScales(p.schemeType(), p.element()), kernels.NaiveScalesParams{
			Maxima: maxima, Amax: amax, Scales: scales, Factors: factors, GlobalScale: globalScale, Blocks: blocks,
		}),
		threadEach(count, kernels.NaiveApply(p.schemeType(), p.element()), kernels.NaiveApplyParams{
			Input: source, Factors: factors, Scaled: kernels.At("scaled"), Count: count,
		}),
	)
	return append(launches, swizzling...)
}

// Fused quantises in one kernel, with an encoder of kernels/quantize/e2m1.cuh.
func (p Planner) Fused(encoder kernels.Type) []launch.Launch {
	config, params := p.overRuns(runsAndPadding(p.Input.Elements(), p.Tiles), blockThreads)
	quantize := launch.Launch{Kernel: kernels.QuantizeFused(p.schemeType(), encoder, p.element()), Config: config, Params: params}
	if p.Tiles != nil {
		quantize.Kernel = kernels.QuantizeSwizzled(p.schemeType(), encoder, p.element())
		quantize.Params = kernels.QuantizeSwizzledParams{Quantize: params, Tiles: swizzle.Tiles(*p.Tiles)}
	}
	if !p.ComputesAmax {
		return []launch.Launch{quantize}
	}
	vectors := p.Input.Bytes() / kernels.VectorBytes
	find := launch.Launch{
		Kernel: kernels.FindAmax(p.element()), Config: launch.Covering(vectors, blockThreads, kernels.AmaxThreadVectors),
		Params: kernels.FindAmaxParams{Input: kernels.At("input"), Amax: kernels.At("amax"), Vectors: vectors},
	}
	find.PDL, quantize.PDL = p.GPU.HasPDL(), p.GPU.HasPDL()
	return []launch.Launch{clearAmax(), find, quantize}
}

// Floor has Fused's loads and stores, and no arithmetic.
func (p Planner) Floor(threads int64) (launches []launch.Launch) {
	if p.ComputesAmax {
		launches = append(launches, launch.Touch(kernels.At("input"), p.Input.Bytes()))
	}
	runs := runsAndPadding(p.Input.Elements(), nil)
	if p.Tiles == nil {
		config, params := p.overRuns(runs, threads)
		return append(launches, launch.Launch{Kernel: kernels.QuantizeFloor(p.Format.Block(), p.element()), Config: config, Params: params})
	}
	words := p.Tiles.Spec("").Bytes() / 4
	config, params := p.overRuns(max(runs, words), threads)
	return append(launches, launch.Launch{
		Kernel: kernels.QuantizeCopy(p.Format.Bits(), p.element()), Config: config, Params: kernels.QuantizeCopyParams{Quantize: params, ScaleWords: words},
	})
}

// overRuns starts some CTAs from the tensor's end, which the amax pass left in L2. Going backwards all the way would finish
// where the next timed pass begins, and warm its cache.
func (p Planner) overRuns(runs, threads int64) (launch.Config, kernels.QuantizeParams) {
	config := launch.Covering(runs, threads, 1)
	amax, globalScale := p.globals()
	params := kernels.QuantizeParams{
		Input: kernels.At("input"), Amax: amax, Codes: kernels.At("codes"), Scales: kernels.Null, GlobalScale: globalScale,
		Count: p.Input.Elements(), Backwards: 0,
	}
	if p.Format.IsFP4() {
		params.Scales = kernels.At("scales")
	}
	if p.ComputesAmax {
		blockBytes := threads * kernels.RunElements * p.Input.DType.Size()
		params.Backwards = uint32(min(config.Grid.X, p.GPU.CacheBytes/blockBytes))
	}
	return config, params
}
