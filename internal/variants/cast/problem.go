package cast

import (
	"fmt"
	"strings"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
	"github.com/fp4bench/fp4bench/internal/variants/floor"
	"github.com/fp4bench/fp4bench/internal/variants/synth"
)

const (
	module    = "cast"
	deviation = 6

	// everyPattern is the data of verify's exhaustive cases.
	everyPattern = "every-pattern"
	patternCount = synth.Patterns

	// The published kernels take 1,024 elements a block on four warps.
	publishedThreads  = 128
	elementsPerThread = 8
)

type problem struct {
	variants.Case
	dev           device.Device
	seed          uint64
	input, output tensor.Spec
}

func open(c variants.Case, dev device.Device, seed uint64) (variants.Problem, error) {
	input, err := c.InputSpec()
	return &problem{c, dev, seed, input, tensor.New("output", input.DType, input.Shape...)}, err
}

func (p *problem) Inputs() []tensor.Spec  { return []tensor.Spec{p.input} }
func (p *problem) Outputs() []tensor.Spec { return []tensor.Spec{p.output} }
func (p *problem) BytesMoved() int64      { return tensor.TotalBytes(p.input, p.output) }
func (p *problem) HostBytes() int64       { return 0 }
func (p *problem) Floor() []variants.Plan { return floor.Copy(p.dev, p.input, p.output) }

func (p *problem) Checker(float64) variants.Check { return p.check }

func (p *problem) Fill(inputs variants.Buffers) error {
	dst, dtype := inputs["input"], p.input.DType
	switch {
	case p.InputPath != "":
		return p.LoadInput(p.dev, dst)
	case p.Text("data") == everyPattern:
		data := make([]byte, dst.Size())
		for i := range p.input.Elements() {
			dtype.Store(data, i, synth.Pattern(dtype, i))
		}
		return p.dev.Write(dst, data)
	}
	return synth.New(p.seed, "input").FillNormal(p.dev, dst, dtype, deviation)
}

// method is a variant: a kernel of kernels/cast/methods.cuh and its Go twin.
type method struct {
	name       string
	round      func(float32) float32
	inPlace    bool
	knownWrong bool
	// threads lists block sizes to try. A port has none, and keeps the published one.
	threads []int64
}

func (m method) variant(summary string) variants.Variant {
	v := variants.Define(m.name, summary, m.plans)
	v.OnlyWhenNamed = m.knownWrong
	return v
}

func (m method) plans(p *problem) ([]variants.Plan, error) {
	operands, source := append(variants.Reads(p.input), variants.Writes(p.output)), "input"
	if m.inPlace {
		operands, source = []variants.Operand{variants.Overwrites(p.input, p.output)}, "output"
	}
	dtype, count := p.input.DType, p.input.Elements()
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		return []variants.Plan{{Operands: operands, Check: p.check, Run: func(b variants.Buffers) error {
			castOnCPU(dtype, b["output"].Bytes(), b[source].Bytes(), m.round)
			return nil
		}}}, nil
	}
	kernel := device.Kernel{Module: module, Name: "cast_" + strings.ReplaceAll(m.name, "-", "_") + "_" + dtype.Flag()}
	plan := func(config string, threads int64) variants.Plan {
		launch := device.Covering(kernel, count, threads, elementsPerThread)
		return variants.Plan{Config: config, Operands: operands, Check: p.check, Run: func(b variants.Buffers) error {
			return gpu.Launch(launch, b[source], b["output"], count)
		}}
	}
	if m.threads == nil {
		return []variants.Plan{plan("", publishedThreads)}, nil
	}
	var plans []variants.Plan
	for _, threads := range m.threads {
		plans = append(plans, plan(fmt.Sprintf("%d threads", threads), threads))
	}
	return plans, nil
}
