package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/pack"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// errUnquantised is why every variant but dense skips 16-bit weights.
const errUnquantised = workload.Unsupported("it takes only quantised weights")

// dequantiser writes the weights as 16-bit numbers into an operand.
func (p *problem) dequantiser(into string) func(device.Buffers) error {
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return device.OnGPU(gpu, pack.Dequantise(p.Shape, gpu.Facts(), kernels.At(into)))
	}
	return device.OnCPU(func(host tensor.Host) { p.dequantiseOnCPU(host, host[into]) })
}

func densePlans(p *problem) ([]workload.Plan, error) {
	if p.data == extremeScales {
		return nil, workload.Unsupported("weights past the range of its 16-bit type")
	}
	matrix := workload.Prepared(dense, p.denseWeights().Bytes(), p.dequantiser(dense))
	if p.unquantised {
		matrix = workload.Reads(p.denseWeights())[0]
	}
	operands := append(workload.Reads(p.activations()), matrix, workload.Writes(p.output()))
	// Each weight is rounded to 16 bits, and so may split-K's partial sums be. Together their standard deviation is under
	// roundoff * norm.
	judge := p.checker(p.plainRounding(), check.Tolerance{OfNorm: 6 * p.DType.Roundoff()})
	if _, onGPU := p.dev.(device.Launcher); !onGPU {
		return []workload.Plan{{Operands: operands, Run: p.denseOnCPU(matrix.Name), Check: judge}}, nil
	}

	gpu, hasDriver := p.dev.(*device.GPU)
	if !hasDriver {
		return nil, workload.Unsupported("cuBLASLt needs the NVIDIA driver")
	}
	matmul, err := cuda.NewMatmul(cuda.MatmulShape{Input: p.DType, Output: p.DType, Rows: p.batch, N: p.N, K: p.K})
	if err != nil {
		return nil, workload.Unsupported(err.Error())
	}
	var plans []workload.Plan
	for i, algorithm := range matmul.Algorithms {
		plans = append(plans, workload.Plan{
			Config:   matmul.Describe(i),
			Operands: slices.Concat(operands, workload.Scratch("workspace", algorithm.WorkspaceBytes)),
			Check:    judge,
			Run: func(b device.Buffers) error {
				return matmul.Run(&algorithm, cuda.MatmulOperands{
					A: b["a"].Pointer(), Weights: b[matrix.Name].Pointer(), Output: b["output"].Pointer(), Workspace: b["workspace"].Pointer(),
				}, gpu.Stream())
			},
		})
	}
	return plans, nil
}
