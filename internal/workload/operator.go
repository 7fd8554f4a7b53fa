package workload

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/result"
)

// Operator is a Problem whose tuned variant also runs outside the benchmark, in fp4bench.torch.
type Operator interface {
	Problem
	// TunedPass reads the inputs and writes the outputs by their names.
	TunedPass(launch.GPU) ops.Pass
}

// QuantisedLayer is an Operator with weights.
type QuantisedLayer interface {
	Operator
	// TunedWeights lists what TunedPass reads in place of the problem's own weights.
	TunedWeights() ([]ops.Weight, error)
	// ReadLayer sends the weights of the case's checkpoint, and its static scales if the activations are in its own format.
	ReadLayer(Sender) error
}

// Modelled is a Problem whose tuned variant is chosen by the cost model.
type Modelled interface {
	Problem
	Candidates(launch.GPU) []ops.Candidate
	// PlanOf runs and checks a candidate's pass.
	PlanOf(device.Launcher, ops.Pass) Plan
}

// Sender takes part of one of a problem's inputs.
type Sender func(name string, offset int64, data []byte) error

// Uploader is a Sender to the device.
func Uploader(dev device.Device, sources device.Buffers) Sender {
	return func(name string, offset int64, data []byte) error {
		return dev.Write(sources[name].Slice(offset, int64(len(data))), data)
	}
}

// WeightOperands makes read-only operands of a planner's weights, repacked outside the timing.
func WeightOperands(gpu device.Launcher, weights []ops.Weight) (operands []Operand) {
	for _, w := range weights {
		operand := Operand{Name: w.Name, Role: Input, Bytes: w.Bytes, Source: w.Name}
		if w.Repack != nil {
			operand.Prepare = func(b device.Buffers) error { return gpu.Launch(b, w.Repack()...) }
		}
		operands = append(operands, operand)
	}
	return operands
}

// PlanOf runs a planner's pass on these operands and on its own workspaces.
func PlanOf(gpu device.Launcher, pass ops.Pass, operands []Operand, check Check) Plan {
	for _, w := range pass.Workspaces {
		operands = append(operands, Scratch(w.Name, w.Bytes)...)
	}
	plan := Plan{Config: pass.Description, Operands: operands, Run: device.OnGPU(gpu, pass.Launches...), Check: check}
	if pass.RoundsWeightsTo8Bits {
		plan.Source.Precision = []string{result.EightBitWeights}
	}
	return plan
}
