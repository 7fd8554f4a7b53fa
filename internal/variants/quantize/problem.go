package quantize

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
)

// amaxSpec holds the tensor's largest magnitude: an input where that is given, and else a workspace.
var amaxSpec = tensor.New("amax", tensor.F32, 1)

// globalScale is an output of nvfp4, and the static input of fp8-tensor.
var globalScale = tensor.New("global_scale", tensor.F32, 1)

type problem struct {
	sweep.Case
	dev  device.Device
	seed uint64
	rule
	// bytes is the scheme, if that has 8-bit codes.
	bytes quant.ActQuant
	input tensor.Spec
	// tiles is set for swizzled scales.
	tiles *quant.ScaleTiles
}

func open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	spec, err := inputOf(c)
	if err != nil {
		return nil, err
	}
	p := &problem{Case: c, dev: dev, seed: seed, rule: newRule(schemeOf(c), c.Text("recipe")), bytes: byteFormat(schemeOf(c)), input: spec}
	if slices.Contains(c.Params, swizzled) {
		p.tiles = new(tilesOf(spec, p.scheme))
	}
	return p, nil
}

func (p *problem) computesAmax() bool { return p.Text("amax") == amaxComputed }

func (p *problem) Inputs() []tensor.Spec {
	if p.scheme == fp8Tensor {
		return []tensor.Spec{p.input, globalScale}
	}
	return p.Activations()
}

func (p *problem) Activations() []tensor.Spec {
	if p.Text("amax") == amaxGiven {
		return []tensor.Spec{p.input, amaxSpec}
	}
	return []tensor.Spec{p.input}
}

// Derived implements workload.WithDerivedNames. A case leaves out the default recipe and layout.
func (p *problem) Derived() map[string]any {
	names := map[string]any{"recipe": p.recipe, "scale_layout": cmp.Or(p.Text("scale-layout"), quant.RowMajor)}
	if dependsOnRows(p.Case) {
		names["k"], names["rows"] = p.k(), p.rows()
	}
	return names
}

// ForUserKernel implements workload.WithUserPlans.
func (p *problem) ForUserKernel(k workload.UserNeeds) (workload.UserProblem, error) {
	if p.tiles != nil && k.ScaleLayout != quant.Swizzled {
		return nil, workload.Unsupported("it does not state `scale-layout: swizzled`")
	}
	return p, nil
}

// Adapt implements workload.UserProblem.
func (p *problem) Adapt(plan workload.Plan) workload.Plan { return plan }

func (p *problem) k() int64    { return lastAxis(p.input) }
func (p *problem) rows() int64 { return p.input.Elements() / p.k() }

func (p *problem) hasScales() bool { return p.scheme != e2m1 && p.scheme != fp8Tensor }

func (p *problem) rowMajorScales() tensor.Spec {
	if !p.hasByteCodes() {
		return p.bytePer("scales", p.scheme.Block())
	}
	ofRow, leading := p.bytes.Scales("", 1, p.k()), p.input.Shape[:max(len(p.input.Shape)-1, 0)]
	return tensor.New("scales", ofRow.DType, append(slices.Clip(leading), ofRow.Elements())...)
}

// scaleIndex is where a block's scale goes.
func (p *problem) scaleIndex(block int64) int64 {
	if p.tiles == nil {
		return block
	}
	return p.tiles.Index(block/p.tiles.Columns, block%p.tiles.Columns)
}

func (p *problem) Outputs() []tensor.Spec {
	outputs := []tensor.Spec{p.bytePer("codes", 2)}
	if p.hasByteCodes() {
		outputs[0] = tensor.New("codes", p.bytes.CodesDType(), p.input.Shape...)
	}
	if p.tiles != nil {
		outputs = append(outputs, p.tiles.Spec("scales"))
	} else if p.hasScales() {
		outputs = append(outputs, p.rowMajorScales())
	}
	if p.scheme == nvfp4 {
		outputs = append(outputs, globalScale)
	}
	return outputs
}

// bytePer describes an output with one byte for that many elements. It is flat where a byte would span two rows.
func (p *problem) bytePer(name string, elements int64) tensor.Spec {
	if lastAxis(p.input)%elements != 0 {
		return tensor.New(name, tensor.U8, tensor.CeilDiv(p.input.Elements(), elements))
	}
	shape := slices.Clone(p.input.Shape)
	shape[len(shape)-1] /= elements
	return tensor.New(name, tensor.U8, shape...)
}

// BytesMoved counts the input twice where amax is computed: no code can be written before all is read.
func (p *problem) BytesMoved() int64 {
	return tensor.TotalBytes(p.Inputs()...) + tensor.TotalBytes(p.Outputs()...) + p.RereadBytes()
}

// RereadBytes implements workload.WithRereading.
func (p *problem) RereadBytes() int64 {
	if p.computesAmax() {
		return p.input.Bytes()
	}
	return 0
}

func (p *problem) HostBytes() int64 {
	return min(p.input.Elements(), chunkElements) * (p.input.DType.Size() + 1)
}

// syntheticAmax calibrates a static scale for synthetic input. The edge cases' larger values saturate.
const syntheticAmax = 6 * source.Deviation

// scaleFor is the F32 scale under which that magnitude gets the largest 8-bit code.
func (p *problem) scaleFor(amax float32) float32 { return max(amax/p.bytes.LargestCode(), 1e-12) }

func (p *problem) Fill(sources device.Buffers) error {
	if err := source.Load(p.Case, p.dev, sources); err != nil {
		return err
	}
	amax := float32(syntheticAmax)
	if original, isReal := source.Original(sources); isReal {
		var err error
		if amax, err = p.refuseUnfit(original); err != nil {
			return err
		}
	}
	if p.scheme != fp8Tensor {
		return nil
	}
	return p.dev.Write(sources[globalScale.Name], tensor.View[byte]([]float32{p.scaleFor(amax)}))
}

func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	if err := p.drawInput(sources, passes); err != nil || p.Text("amax") != amaxGiven {
		return err
	}
	return p.findAmaxes(sources, amaxSpec.Name, passes.Count)
}

// plan has the operands that every variant needs, and the given workspaces.
func (p *problem) plan(config string, run func(device.Buffers) error, workspaces ...tensor.Spec) workload.Plan {
	operands := workload.Reads(p.Inputs()...)
	for _, output := range p.Outputs() {
		operands = append(operands, workload.Writes(output))
	}
	if p.computesAmax() {
		workspaces = append(workspaces, amaxSpec)
	}
	for _, w := range workspaces {
		operands = append(operands, workload.Operand{Name: w.Name, Role: workload.Workspace, Bytes: w.Bytes()})
	}
	return workload.Plan{Config: config, Operands: operands, Run: run, Check: p.checkBy(p.rule)}
}
