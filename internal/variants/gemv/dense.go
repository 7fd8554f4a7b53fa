package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

func densePlans(p *problem) ([]variants.Plan, error) {
	if p.data == extremeScales {
		return nil, variants.Unsupported("weights past the range of its 16-bit type")
	}
	gpu, onGPU := p.dev.(*device.GPU)
	dequantise := func(dst device.Buffer, inputs variants.Buffers) error {
		if onGPU {
			return gpu.Launch(gpu.Strided(p.kernel("dequantise", p.weights)), p.sourceArgs(inputs, dst)...)
		}
		p.dequantiseOnCPU(dst.Bytes(), inputs.OnHost())
		return nil
	}
	weights := variants.Prepared("dense", tensor.New("dense", p.dtype, p.n, p.k).Bytes(), dequantise)
	operands := append(variants.Reads(p.activations()), weights, variants.Writes(p.output()))
	// Each weight is rounded to 16 bits, and so may be the partial sums of a split K. Together their
	// standard deviation is under one roundoff of the norm.
	roundoff := p.dtype.Roundoff()
	check := p.checker(func(_, norm float64) float64 { return 6 * roundoff * norm })
	if !onGPU {
		return []variants.Plan{{Operands: operands, Run: variants.OnCPU(p.denseOnCPU), Check: check}}, nil
	}

	matmul, err := cuda.NewMatmul(cuda.MatmulShape{Input: p.dtype, Output: p.dtype, Rows: p.batch, N: p.n, K: p.k})
	if err != nil {
		return nil, variants.Unsupported(err.Error())
	}
	var plans []variants.Plan
	for i, algorithm := range matmul.Algorithms {
		plans = append(plans, variants.Plan{
			Config:   matmul.Describe(i),
			Operands: slices.Concat(operands, variants.Scratch("workspace", algorithm.WorkspaceBytes)),
			Check:    check,
			Run: func(b variants.Buffers) error {
				return matmul.Run(&algorithm, cuda.MatmulOperands{
					A: b["a"].Pointer(), Weights: b["dense"].Pointer(), Output: b["output"].Pointer(), Workspace: b["workspace"].Pointer(),
				}, gpu.Stream())
			},
		})
	}
	return plans, nil
}
