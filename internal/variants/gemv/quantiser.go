package gemv

import (
	"errors"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/front"
	"github.com/fp4bench/fp4bench/internal/workload/source"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

// gemmStage is the parameter of a case that leaves the quantiser out of the time. Other cases omit it.
var gemmStage = sweep.P("stage", "gemm")

var stageFlag = sweep.Flag{Name: gemmStage.Name, Usage: "the `parts` to time; gemm leaves out --act-quant's quantiser", Choices: []string{"full", gemmStage.Value}}

// staticScale is the activations' static scale, in a format that has one.
var staticScale = quant.ActGlobalScale("a")

// activationFormats pairs each format with each stage. 16-bit activations have neither parameter.
func activationFormats(v sweep.Values) sweep.Axis {
	chosen, stages := source.ActQuantAxis(v), v.Choices(gemmStage.Name)
	axis := sweep.Axis{Err: errors.Join(chosen.Err, stages.Err)}
	for _, format := range chosen.Points {
		if format == nil {
			axis.Points = append(axis.Points, nil)
			continue
		}
		for _, stage := range stages.Points {
			if stage[0] != gemmStage {
				stage = nil
			}
			axis.Points = append(axis.Points, slices.Concat(format, stage))
		}
	}
	return axis
}

// checkStage looks at the cases, and not at --act-quant, as a model may bring the format.
func checkStage(v sweep.Values, cases []sweep.Case) error {
	if v.Given(gemmStage.Name) && !slices.ContainsFunc(cases, func(c sweep.Case) bool { return source.ActQuantOf(c) != quant.ActNone }) {
		return errors.New("--stage applies only to quantised activations: add --act-quant")
	}
	return nil
}

func (s shape) quantisesActivations() bool    { return s.ActQuant != quant.ActNone }
func (s shape) activationCodes() tensor.Spec  { return s.ActQuant.Codes("a", s.batch, s.K) }
func (s shape) activationScales() tensor.Spec { return s.ActQuant.Scales("a", s.batch, s.K) }

// afterQuantiser puts a step that quantises before a plan, within its time or not, as the stage says.
func (s shape) afterQuantiser(step front.Step, plan workload.Plan) workload.Plan {
	step.Reads = front.QuantiserInputs(s.ActQuant, s.activations())
	if s.gemmOnly {
		return step.Untimed(plan)
	}
	return step.Timed(plan)
}

func (s shape) quantiser() actquant.Problem {
	return actquant.Of(s.ActQuant, "a", s.DType, s.batch, s.K)
}

// valuesStep writes code * scale in 16 bits, for a GEMM that takes no codes.
func (p *problem) valuesStep() front.Step {
	const rounded = "rounded"
	step := front.Step{Writes: []tensor.Spec{tensor.New(rounded, p.DType, p.batch, p.K)}, Replaces: true}
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		step.Run = device.OnGPU(gpu, p.quantiser().Values(gpu.Facts(), kernels.At(rounded), p.K))
		return step
	}
	step.Run = device.OnCPU(func(host tensor.Host) {
		a := p.decodeActivations(host)
		p.ActQuant.Codec(host, "a", p.K).Round(a)
		for i, x := range a {
			p.DType.SetValue(host[rounded], int64(i), x)
		}
	})
	return step
}

// codesStep writes the codes, and row-major scales under that name.
func (p *problem) codesStep(scalesName string) front.Step {
	return front.Codes(p.dev, p.ActQuant, p.activations(), scalesName)
}

// onPlainRows makes a variant that takes 16-bit activations in the weights' order take any case.
func onPlainRows(plansOf func(*problem) ([]workload.Plan, error)) func(*problem) ([]workload.Plan, error) {
	return func(p *problem) ([]workload.Plan, error) {
		plans, err := plansOf(p)
		for i := range plans {
			if p.actOrder {
				plans[i] = p.gatherStep().Timed(plans[i])
			}
			if p.quantisesActivations() {
				plans[i] = p.afterQuantiser(p.valuesStep(), plans[i])
			}
		}
		return plans, err
	}
}
