package ffn

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/cuda"
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

const scalePitchMultiple = 4

// cublasLtEngine has cuBLASLt do the GEMMs, and our kernels the rest. The library wants padded rows,
// activation scales stored block by block, and rows of weight scales padded.
type cublasLtEngine struct {
	gpuEngine
	dev     *device.GPU
	matmuls map[[2]int64]*cuda.Matmul // by N and K
	// choice indexes the library's algorithms, in its heuristic's order.
	choice int
}

func cublasLtUnfusedPlans(p *problem) ([]workload.Plan, error) {
	return p.cublasLtPlans(func(e engine) workload.Plan { return p.plan(e, p.unfusedPath(e), check.FP8MMAError) })
}

func cublasLtFusedPlans(p *problem) ([]workload.Plan, error) {
	return p.cublasLtPlans(func(e engine) workload.Plan {
		plan := p.plan(e, p.fusedPath(e), check.FP8MMAError)
		p.alsoCompareWithUnfused(&plan, e, func(v *workload.Verdict, differing int64) {
			v.Notes = []string{"byte-equal to cublaslt-unfused"}
			if differing > 0 {
				v.Notes = []string{fmt.Sprintf("%d bytes differ from cublaslt-unfused", differing)}
			}
		})
		return plan
	})
}

func (p *problem) cublasLtPlans(planOn func(engine) workload.Plan) ([]workload.Plan, error) {
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		return nil, workload.Unsupported("cuBLASLt needs a GPU")
	}
	e := cublasLtEngine{gpuEngine: p.ownEngine().(gpuEngine), dev: gpu, matmuls: map[[2]int64]*cuda.Matmul{}}
	shapes := [][2]int64{{p.inter, p.hidden}, {2 * p.inter, p.hidden}}
	if p.full {
		shapes = append(shapes, [2]int64{p.hidden, p.inter})
	}
	choices := 0
	for _, shape := range shapes {
		matmul, err := cuda.NewMatmul(cuda.MatmulShape{Input: tensor.E4M3, Output: tensor.BF16, Rows: e.rows(), N: shape[0], K: shape[1], Scaling: cuda.BlockScales})
		if err != nil && gpu.Facts().Capability != launch.Hopper {
			return nil, workload.Unsupported(fmt.Sprintf("cuBLASLt's 128x128 block scales need a Hopper GPU, and this one has compute capability %s: %v",
				gpu.Info().Capability, err))
		}
		if err != nil {
			return nil, workload.Unsupported(err.Error())
		}
		e.matmuls[shape], choices = matmul, max(choices, len(matmul.Algorithms))
	}
	plans := make([]workload.Plan, choices)
	for choice := range plans {
		e.choice = choice
		plans[choice] = planOn(e)
		plans[choice].Config = e.matmuls[shapes[0]].Describe(choice)
	}
	return plans, nil
}

func (e cublasLtEngine) algorithm(matmul *cuda.Matmul) *cuda.Algorithm {
	return &matmul.Algorithms[min(e.choice, len(matmul.Algorithms)-1)]
}

func (e cublasLtEngine) rows() int64 { return paddedRows(e.m) }

// paddedName is the name of an input in the library's layout.
func paddedName(name string) string { return "padded_" + name }

func (e cublasLtEngine) operands() []workload.Operand {
	var operands []workload.Operand
	for _, spec := range e.Inputs() {
		rows, columns := spec.Shape[0], spec.Shape[1]
		switch spec.Name {
		case "a":
			operands = append(operands, e.rearranged(spec, e.rows()*columns, columns, 1))
		case "a_scales":
			operands = append(operands, e.rearranged(spec, e.rows()*columns, 1, e.rows()))
		case "w_scales", "w_down_scales":
			operands = append(operands, e.rearranged(spec, rows*tensor.RoundUp(columns, scalePitchMultiple), tensor.RoundUp(columns, scalePitchMultiple), 1))
		default:
			operands = append(operands, workload.Reads(spec)...)
		}
	}
	var workspace int64
	for _, matmul := range e.matmuls {
		workspace = max(workspace, e.algorithm(matmul).WorkspaceBytes)
	}
	return slices.Concat(operands, workload.Scratch("workspace", workspace))
}

// rearranged moves element (row, column) to row*rowStride + column*columnStride, with NaN in the gaps.
// It is outside the timing, as a server's loader and quantiser would write this layout to begin with.
func (e cublasLtEngine) rearranged(spec tensor.Spec, elements, rowStride, columnStride int64) workload.Operand {
	name, size, columns := paddedName(spec.Name), spec.DType.Size(), spec.Shape[1]
	run := int64(1) // elements that stay contiguous
	if columnStride == 1 {
		run = columns
	}
	operand := workload.Prepared(name, elements*size, func(b device.Buffers) error {
		from, err := device.Download(e.dev, b[spec.Name])
		if err != nil {
			return err
		}
		to := bytes.Repeat([]byte{0xff}, int(b[name].Size()))
		for i := int64(0); i*size < int64(len(from)); i += run {
			pass, own := i/spec.Elements(), i%spec.Elements()
			copy(to[(pass*elements+own/columns*rowStride+own%columns*columnStride)*size:], from[i*size:][:run*size])
		}
		return e.dev.Write(b[name], to)
	})
	operand.PerPass = !isWeights(strings.TrimSuffix(spec.Name, scalesOf("")))
	return operand
}

func (e cublasLtEngine) matrix(name string, k int64) ffnop.Matrix {
	m := matrixNamed(name, k)
	switch {
	case isWeights(name):
		m.Scales, m.ScalePitch = kernels.At(paddedName(scalesOf(name))), tensor.RoundUp(m.ScalePitch, scalePitchMultiple)
	case !e.full:
		m.Values, m.Scales = kernels.At(paddedName(name)), kernels.At(paddedName(scalesOf(name)))
	}
	return m
}

func (e cublasLtEngine) quantise(x kernels.Pointer, to ffnop.Matrix) step {
	return step{launch: e.planner.Quantise(x, to, 1, e.rows())}
}

func (e cublasLtEngine) gemm(a, w ffnop.Matrix, output kernels.Pointer, n int64) step {
	matmul := e.matmuls[[2]int64{n, w.K}]
	return step{call: func(b device.Buffers) error {
		at := func(p kernels.Pointer) cuda.Pointer { return b.From(p).Pointer() }
		return matmul.Run(e.algorithm(matmul), cuda.MatmulOperands{
			A: at(a.Values), AScales: at(a.Scales), Weights: at(w.Values), WeightScales: at(w.Scales),
			Output: at(output), Workspace: b["workspace"].Pointer(),
		}, e.dev.Stream())
	}}
}
