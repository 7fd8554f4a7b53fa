// Package cast plans the kernels of kernels/cast, which round a tensor to FP4 values.
package cast

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// The operands.
const (
	Input  = "input"
	Output = "output"
)

// TunedThreads lists the CTA sizes that the benchmark autotunes, with the usual winner first.
var TunedThreads = []int64{1024, 512, 256, 128}

// Launch rounds the operand from into Output, by a method of kernels/cast/methods.cuh. To cast in place, pass Output.
func Launch(method kernels.Type, from string, input tensor.Spec, threads int64) launch.Launch {
	return launch.Launch{
		Kernel: kernels.Cast(method, launch.TypeOf(input.DType)), Config: launch.Covering(input.Elements(), threads, kernels.CastThreadElements),
		Params: kernels.CastParams{Input: kernels.At(from), Output: kernels.At(Output), Count: input.Elements()},
	}
}

// Plan is the tuned method, out of place.
func Plan(input tensor.Spec) ops.Pass {
	return ops.Pass{Launches: []launch.Launch{Launch(kernels.TunedMethod, Input, input, TunedThreads[0])}}
}
