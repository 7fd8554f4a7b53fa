package quantize

import (
	"cmp"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/kernels"
)

// The problem keeps the reference's outputs on the device, and what it needs on the way to them.
const referenceAmax, referenceLoss, referenceScales = "reference amax", "reference loss", "reference scales"

func expected(output string) string { return "expected " + output }

func (p *problem) Kept(passes int64) []tensor.Spec {
	kept := append(source.Kept(p.Case, p.input), tensor.New(referenceAmax, tensor.F32, passes), check.Scratch(referenceLoss, kernels.LossCount, 8))
	for _, output := range p.Outputs() {
		kept = append(kept, check.Scratch(expected(output.Name), passes, output.Bytes()))
	}
	if p.tiles != nil {
		kept = append(kept, check.Scratch(referenceScales, passes, p.rowMajorScales().Bytes()))
	}
	return kept
}

// rowMajorExpected gives the source in which the reference writes an output before any swizzle, and the bytes of one pass.
func (p *problem) rowMajorExpected(output tensor.Spec) (name string, bytes int64) {
	if output.Name == "scales" && p.tiles != nil {
		return referenceScales, p.rowMajorScales().Bytes()
	}
	return expected(output.Name), output.Bytes()
}

// findAmaxes writes the largest magnitude of each pass's input to the named source.
func (p *problem) findAmaxes(sources device.Buffers, into string, passes int64) error {
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		for pass := range passes {
			floats(sources[into])[pass] = largestIn(p.input.DType, sources["input"].Split(passes).At(pass).Bytes())
		}
		return nil
	}
	if err := gpu.Set(sources[into], 0); err != nil {
		return err
	}
	return gpu.Launch(sources, launch.Launch{
		Kernel: kernels.ReferenceAmax(launch.TypeOf(p.input.DType)), Config: gpu.Facts().StridedEach(p.input.Elements(), passes),
		Params: kernels.ReferenceAmaxParams{Input: kernels.At("input"), Amax: kernels.At(into), Count: p.input.Elements()},
	})
}

// writeExpected runs the reference of a rule on each pass's input.
func (p *problem) writeExpected(r rule, passes workload.Passes) (lost loss, err error) {
	sources := passes.Sources
	if p.scheme == nvfp4 {
		if err := p.findAmaxes(sources, referenceAmax, passes.Count); err != nil {
			return lost, err
		}
	}
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return p.writeExpectedOnGPU(gpu, r, passes)
	}
	for pass := range passes.Count {
		own := tensor.Host{}
		for _, output := range p.Outputs() {
			name, bytes := p.rowMajorExpected(output)
			own[output.Name] = sources[name].Bytes()[pass*bytes:]
		}
		input := sources["input"].Split(passes.Count).At(pass).Bytes()
		if p.hasByteCodes() {
			lost = lost.plus(p.referenceBytes(input, own["codes"], own["scales"], sources[globalScale.Name]))
		} else {
			ref := newReference(r, p.input.DType, floats(sources[referenceAmax])[pass])
			if p.scheme == nvfp4 {
				tensor.F32.SetValue(own[globalScale.Name], 0, ref.Global)
			}
			lost = lost.plus(ref.quantizeAll(input, own["codes"], own["scales"]))
		}
		if p.tiles != nil {
			p.tiles.Swizzle(sources[expected("scales")].Bytes()[pass*p.tiles.Spec("").Bytes():], own["scales"])
		}
	}
	return lost, nil
}

func (p *problem) writeExpectedOnGPU(gpu device.Launcher, r rule, passes workload.Passes) (loss, error) {
	outputs := map[string]kernels.Pointer{} // null for those that the scheme lacks
	for _, output := range p.Outputs() {
		name, _ := p.rowMajorExpected(output)
		outputs[output.Name] = kernels.At(name)
	}
	sums := passes.Sources[referenceLoss]
	if err := gpu.Set(sums, 0); err != nil {
		return loss{}, err
	}
	launches := []launch.Launch{p.referenceLaunch(gpu.Facts(), r, outputs, passes.Count)}
	if p.tiles != nil {
		launches = append(launches, launch.Launch{
			Kernel: kernels.ReferenceSwizzle, Config: gpu.Facts().StridedEach(p.tiles.Spec("").Bytes(), passes.Count),
			Params: kernels.ReferenceSwizzleParams{
				RowMajor: outputs["scales"], Swizzled: kernels.At(expected("scales")), Rows: p.tiles.Rows, Columns: p.tiles.Columns,
			},
		})
	}
	if err := gpu.Launch(passes.Sources, launches...); err != nil {
		return loss{}, err
	}
	data, err := device.Download(gpu, sums)
	summed := tensor.View[float64](data)
	return loss{signal: summed[kernels.InputPower], noise: summed[kernels.NoisePower], notFinite: int64(summed[kernels.NotFinite])}, err
}

func (p *problem) referenceLaunch(gpu launch.GPU, r rule, outputs map[string]kernels.Pointer, passes int64) launch.Launch {
	if !p.hasByteCodes() {
		block := cmp.Or(p.scheme.Block(), kernels.RunElements)
		return launch.Launch{
			Kernel: kernels.ReferenceQuantize(launch.TypeOf(p.input.DType)),
			Config: gpu.StridedEach(tensor.CeilDiv(p.input.Elements(), block), passes),
			Params: kernels.ReferenceQuantizeParams{
				Input: kernels.At("input"), Amax: kernels.At(referenceAmax), Codes: outputs["codes"], Scales: outputs["scales"],
				GlobalScale: outputs["global_scale"], Loss: kernels.At(referenceLoss),
				Count: p.input.Elements(), Block: int32(block), Rule: newReference(r, p.input.DType, 0).ReferenceRule(),
			},
		}
	}
	params := kernels.ReferenceBytesParams{
		Input: kernels.At("input"), StaticScale: kernels.Null, Scales: kernels.Null, Exponents: kernels.Null, Codes: outputs["codes"],
		Loss: kernels.At(referenceLoss), Rows: p.rows(), K: p.k(), Block: cmp.Or(p.bytes.Block(), p.k()), IsInt8: p.scheme == int8Token,
	}
	switch p.scheme {
	case fp8Tensor:
		params.StaticScale, params.Block = kernels.At(globalScale.Name), batchElements
	case mxfp8:
		params.Exponents = outputs["scales"]
	default:
		params.Scales = outputs["scales"]
	}
	threads := params.Rows * tensor.CeilDiv(params.K, params.Block) * kernels.WarpLanes
	return launch.Launch{Kernel: kernels.ReferenceBytes(launch.TypeOf(p.input.DType)), Config: gpu.StridedEach(threads, passes), Params: params}
}
