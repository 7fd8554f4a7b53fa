// Package ops has what the planners in its folders share. A planner is a pure function from a shape and a GPU's facts
// to launches, so the benchmark and fp4bench.torch run the same ones, and tests need no GPU.
package ops

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
)

// Pass is the launches of one call.
type Pass struct {
	Launches   []launch.Launch
	Workspaces []Workspace
	// RoundsWeights says that the kernel rounds each scaled weight to 16 bits before the MMA.
	RoundsWeights bool
	// FP8Accumulation says that it uses the FP8 wgmma, whose accumulators have fewer bits than f32.
	FP8Accumulation bool
	// FP8AccumulationK is how many terms those accumulators sum before they are promoted to f32.
	FP8AccumulationK int64
	// RoundsActivations says that the GEMM reads quantised activations as code * scale, rounded to 16 bits.
	RoundsActivations bool
	// RoundsWeightsTo8Bits says that it uses the precision 8bit-weights.
	RoundsWeightsTo8Bits bool
	// Untimed is set where the planner was asked to leave the quantiser out of Launches.
	Untimed     *Quantiser
	Description string
}

// Quantiser reads only the problem's own inputs, and writes one buffer, which the pass then reads.
type Quantiser struct {
	Launch launch.Launch
	// Writes has a multiple of 256 bytes, so that those of several passes can lie back to back.
	Writes Workspace
}

// Workspace is scratch memory, which may hold anything when a pass starts.
type Workspace struct {
	Name  string
	Bytes int64
}

// Weight is an operand that stays the same from pass to pass.
type Weight struct {
	Name  string
	Bytes int64
	// Repack lists the launches that write the operand from the format's own tensors. It is nil for one of those tensors.
	Repack func() []launch.Launch
	// DTypeDependent locates the bytes of each packed matrix that differ between f16 and bf16.
	DTypeDependent pack.Strided
}

// Unpacked is a tensor that the kernels read as it is.
func Unpacked(spec tensor.Spec) Weight { return Weight{Name: spec.Name, Bytes: spec.Bytes()} }
