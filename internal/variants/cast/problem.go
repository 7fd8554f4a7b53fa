package cast

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	castop "github.com/fp4bench/fp4bench/internal/ops/cast"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/floor"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

const (
	// everyPattern is the data of verify's exhaustive cases.
	everyPattern = "every-pattern"
	patternCount = synth.Patterns

	// The Triton kernels take 1,024 elements a block on four warps.
	portThreads = 128
)

type problem struct {
	sweep.Case
	dev           device.Device
	seed          uint64
	input, output tensor.Spec
}

func open(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
	spec, err := source.Spec(c)
	return &problem{c, dev, seed, spec, tensor.New("output", spec.DType, spec.Shape...)}, err
}

func (p *problem) Inputs() []tensor.Spec  { return []tensor.Spec{p.input} }
func (p *problem) Outputs() []tensor.Spec { return []tensor.Spec{p.output} }
func (p *problem) BytesMoved() int64      { return tensor.TotalBytes(p.input, p.output) }
func (p *problem) HostBytes() int64       { return 0 }
func (p *problem) Floor() []workload.Plan { return floor.Copy(p.dev, p.input, p.output) }

func (p *problem) Activations() []tensor.Spec { return p.Inputs() }

func (p *problem) Kept(int64) []tensor.Spec {
	return append(source.Kept(p.Case, p.input), tensor.New("table", tensor.I32, int64(len(p.table().pairs))))
}

func (p *problem) UserCheck(workload.Claims) workload.Check { return p.check }

func (p *problem) Fill(sources device.Buffers) error {
	if err := p.dev.Write(sources["table"], tensor.View[byte](p.table().pairs)); err != nil {
		return err
	}
	return source.Load(p.Case, p.dev, sources)
}

func (p *problem) Draw(sources device.Buffers, passes synth.Passes) error {
	dtype := p.input.DType
	if p.Text("data") != everyPattern {
		return source.Draw(p.dev, sources, dtype, p.seed, passes)
	}
	patterns := tensor.NewHost(p.input)
	data := patterns["input"]
	for i := range p.input.Elements() {
		dtype.Store(data, i, synth.Pattern(dtype, i))
	}
	return synth.WriteEach(p.dev, sources, patterns, passes)
}

// method is a variant: a kernel of kernels/cast/methods.cuh and its Go twin.
type method struct {
	name       string
	kernel     kernels.Type
	round      func(float32) float32
	inPlace    bool
	knownWrong bool
	// threads lists block sizes to try. A port has none, and keeps its Triton twin's.
	threads []int64
}

func (m method) variant(summary string) workload.Variant {
	v := workload.Define(m.name, summary, m.plans)
	v.OnlyWhenNamed = m.knownWrong
	return v
}

func (m method) plans(p *problem) ([]workload.Plan, error) {
	operands, source := append(workload.Reads(p.input), workload.Writes(p.output)), "input"
	if m.inPlace {
		operands, source = []workload.Operand{workload.Overwrites(p.input, p.output)}, "output"
	}
	gpu, onGPU := p.dev.(device.Launcher)
	if !onGPU {
		return []workload.Plan{{Operands: operands, Check: p.check, Run: func(b device.Buffers) error {
			castOnCPU(p.input.DType, b["output"].Bytes(), b[source].Bytes(), m.round)
			return nil
		}}}, nil
	}
	plan := func(config string, threads int64) workload.Plan {
		return workload.Plan{Config: config, Operands: operands, Check: p.check, Run: device.OnGPU(gpu, castop.Launch(m.kernel, source, p.input, threads))}
	}
	if m.threads == nil {
		return []workload.Plan{plan("", portThreads)}, nil
	}
	var plans []workload.Plan
	for _, threads := range m.threads {
		plans = append(plans, plan(fmt.Sprintf("%d threads", threads), threads))
	}
	return plans, nil
}

// TunedPass implements workload.Operator.
func (p *problem) TunedPass(launch.GPU) ops.Pass { return castop.Plan(p.input) }
