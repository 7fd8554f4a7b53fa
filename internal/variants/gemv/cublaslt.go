package gemv

import (
	"fmt"
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/actquant"
	"github.com/fp4bench/fp4bench/internal/ops/rescale"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/internal/workload/front"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

// The operands of the variant cublaslt, beside the problem's.
const (
	ltWeights, ltScales         = "cublaslt_weights", "cublaslt_scales"
	ltAccumulators, ltWorkspace = "accumulators", "workspace"
)

// longestInt8K keeps an INT32 accumulator from overflowing.
const longestInt8K = math.MaxInt32 / (127 * 128)

func hasActQuant(c sweep.Case) bool { return shapeOf(c).quantisesActivations() }

// ltShape is the case as a GEMM of cuBLASLt's, with no padding.
func (s shape) ltShape() (cuda.MatmulShape, error) {
	m := cuda.MatmulShape{Input: s.ActQuant.CodesDType(), Output: s.DType, Rows: s.batch, N: s.N, K: s.K}
	switch {
	case s.Format == quant.FP8 && s.ActQuant.IsFP8Block():
		m.Scaling = cuda.BlockScales
	case s.Format == quant.FP8Channel && (s.ActQuant == quant.ActFP8Token || s.ActQuant == quant.ActFP8Tensor):
		m.Scaling = cuda.VectorScales
	case s.Format == quant.Int8 && s.ActQuant == quant.ActInt8Token && s.Symmetric && s.Groups() == 1 && !s.actOrder:
		if m.Output = tensor.I32; s.K > longestInt8K {
			return m, workload.Unsupported("a K so long that its INT32 accumulators could overflow")
		}
	default:
		return m, workload.Unsupported("it takes fp8 with fp8-block, fp8-channel with fp8-token or fp8-tensor, and symmetric int8 in one group with int8-token")
	}
	if s.K%kernels.VectorBytes != 0 || s.N*m.Output.Size()%kernels.VectorBytes != 0 {
		return m, workload.Unsupported("rows of codes or of outputs that are not a multiple of 16 bytes")
	}
	return m, nil
}

func cublasLtPlans(p *problem) ([]workload.Plan, error) {
	m, err := p.ltShape()
	if err != nil {
		return nil, err
	}
	gpu, hasDriver := p.dev.(*device.GPU)
	switch {
	case !hasDriver:
		return nil, workload.Unsupported("cuBLASLt needs a GPU")
	case p.hasExactAnswers():
		return nil, workload.Unsupported("exact answers, as it may apply its scales in any order")
	}
	// Block scales need a multiple of 4 rows, and some of the library's kernels of 16.
	var matmul *cuda.Matmul
	for _, multiple := range []int64{4, 16} {
		m.Rows = tensor.RoundUp(p.batch, multiple)
		if matmul, err = cuda.NewMatmul(m); err == nil {
			break
		}
	}
	if err != nil {
		return nil, workload.Unsupported(err.Error())
	}
	plans := p.ltPlans(gpu, matmul)
	// Block scales promote the accumulators anyway.
	if m.FastAccumulation = true; m.Scaling == cuda.VectorScales {
		if fast, err := cuda.NewMatmul(m); err == nil {
			plans = append(p.ltPlans(gpu, fast), plans...)
		}
	}
	return plans, nil
}

// ltPlans has a plan for each algorithm. Rows of padding hold anything, and give rows of output that nothing reads.
func (p *problem) ltPlans(gpu *device.GPU, matmul *cuda.Matmul) (plans []workload.Plan) {
	quantiser := p.ltQuantiser(gpu, matmul.Rows)
	codes, scales := quantiser.Writes[0].Name, quantiser.Writes[1].Name
	weights, weightScales := p.ltWeights()
	output := workload.Writes(p.output())
	operands, product := []workload.Operand{weights, weightScales}, output.Name
	finish := func(device.Buffers) error { return nil }
	if matmul.Output == tensor.I32 {
		product = ltAccumulators
		operands = append(operands, workload.Scratch(product, matmul.Rows*p.N*tensor.I32.Size())...)
		finish = device.OnGPU(gpu, rescale.Problem{
			DType: p.DType, Rows: p.batch, N: p.N,
			Accumulators: kernels.At(product), RowScales: kernels.At(scales), ColumnScales: kernels.At(weightScales.Name), Output: kernels.At(output.Name),
		}.Launch(gpu.Facts()))
	} else {
		output = output.Padded((matmul.Rows - p.batch) * p.N * p.DType.Size())
	}
	for i, algorithm := range matmul.Algorithms {
		plans = append(plans, p.afterQuantiser(quantiser, workload.Plan{
			Config:   matmul.Describe(i),
			Operands: slices.Concat(operands, []workload.Operand{output}, workload.Scratch(ltWorkspace, algorithm.WorkspaceBytes)),
			Check:    p.ltChecker(matmul.Scaling),
			Run: func(b device.Buffers) error {
				err := matmul.Run(&algorithm, cuda.MatmulOperands{
					A: b[codes].Pointer(), AScales: b[scales].Pointer(), Weights: b[weights.Name].Pointer(), WeightScales: b[weightScales.Name].Pointer(),
					Output: b[product].Pointer(), Workspace: b[ltWorkspace].Pointer(),
				}, gpu.Stream())
				if err != nil {
					return fmt.Errorf("%s: %w", matmul.Describe(i), err)
				}
				return finish(b)
			},
		}))
	}
	return plans
}

// ltQuantiser writes padded rows of codes, and the scales block by block.
func (p *problem) ltQuantiser(gpu device.Launcher, paddedRows int64) front.Step {
	codes, scales := p.ActQuant.Codes("a", paddedRows, p.K), p.ActQuant.Scales("a", paddedRows, p.K)
	to := actquant.Layout{Codes: kernels.At(codes.Name), Scales: kernels.At(scales.Name), Pitch: p.K, RowStride: 1, BlockStride: paddedRows}
	return front.Step{Writes: []tensor.Spec{codes, scales}, Run: device.OnGPU(gpu, p.quantiser().CodesIn(gpu.Facts(), to))}
}

// ltWeights is the codes as [N, K], and their scales. What the library needs in another layout is prepared once, as a server's loader would.
func (p *problem) ltWeights() (codes, scales workload.Operand) {
	stored := p.Tensors()
	codes, scales = workload.Reads(stored[0])[0], workload.Reads(stored[1])[0]
	switch p.Format {
	case quant.Int8:
		codes = p.preparedOnHost(ltWeights, p.N*p.K, stored, func(host tensor.Host, signed []byte) {
			p.EachColumn(host, func(c quant.Column) {
				for k, level := range c.Levels[:p.K] {
					signed[c.Index*p.K+int64(k)] = byte(int8(level))
				}
			})
		})
	case quant.FP8:
		rowBytes := p.Groups() * tensor.F32.Size()
		rows, pitch := stored[1].Shape[0], tensor.RoundUp(rowBytes, kernels.VectorBytes)
		scales = p.preparedOnHost(ltScales, rows*pitch, stored[1:], func(host tensor.Host, padded []byte) {
			for row := range rows {
				copy(padded[row*pitch:], host[stored[1].Name][row*rowBytes:][:rowBytes])
			}
		})
	}
	return codes, scales
}

func (p *problem) preparedOnHost(name string, bytes int64, from []tensor.Spec, fill func(tensor.Host, []byte)) workload.Operand {
	return workload.Prepared(name, bytes, func(b device.Buffers) (err error) {
		host, prepared := tensor.Host{}, make([]byte, bytes)
		for _, spec := range from {
			if host[spec.Name], err = device.Download(p.dev, b[spec.Name]); err != nil {
				return err
			}
		}
		fill(host, prepared)
		return p.dev.Write(b[name], prepared)
	})
}

func (p *problem) ltChecker(scaling cuda.Scaling) workload.Check {
	if scaling == cuda.NoScales {
		return p.checker(check.Rounding{}, check.Tolerance{})
	}
	// The library does not say how often it promotes its accumulators, except that block scales need it for each block.
	rounding := check.Rounding{FP8Terms: p.K}
	if scaling == cuda.BlockScales {
		rounding.FP8Terms = quant.FP8Block
	}
	return p.checker(rounding, check.Tolerance{OfNorm: 4 * p.DType.Roundoff()}) // split-K's partial sums may be 16-bit
}
