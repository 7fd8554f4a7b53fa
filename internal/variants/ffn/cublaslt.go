package ffn

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// cublasLtEngine has cuBLASLt do the GEMMs, and our kernels the rest. The library wants padded rows,
// activation scales stored block by block, and rows of weight scales padded to a multiple of 4.
type cublasLtEngine struct {
	gpuEngine
	products map[[2]int64]*cuda.Matmul // by N and K
	// choice is a rank among the library's algorithms.
	choice int
}

func cublasLtUnfusedPlans(p *problem) ([]variants.Plan, error) {
	return p.cublasLtPlans(func(e engine) variants.Plan { return p.plan(e, p.unfusedArm(e), fp8UnitError) })
}

func cublasLtFusedPlans(p *problem) ([]variants.Plan, error) {
	return p.cublasLtPlans(func(e engine) variants.Plan {
		plan := p.plan(e, p.fusedArm(e), fp8UnitError)
		p.alsoCompareWithUnfused(&plan, e, func(v *variants.Verdict, differing int64) {
			if v.Notes = []string{"byte-equal to cublaslt-unfused"}; differing > 0 {
				v.Notes = []string{fmt.Sprintf("%d bytes differ from cublaslt-unfused", differing)}
			}
		})
		return plan
	})
}

func (p *problem) cublasLtPlans(planOn func(engine) variants.Plan) ([]variants.Plan, error) {
	own, onGPU := p.ownEngine().(gpuEngine)
	if !onGPU {
		return nil, variants.Unsupported("cuBLASLt needs a GPU")
	}
	e := cublasLtEngine{gpuEngine: own, products: map[[2]int64]*cuda.Matmul{}}
	shapes := [][2]int64{{p.inter, p.hidden}, {2 * p.inter, p.hidden}}
	if p.full {
		shapes = append(shapes, [2]int64{p.hidden, p.inter})
	}
	choices := 0
	for _, shape := range shapes {
		matmul, err := cuda.NewMatmul(cuda.MatmulShape{Input: tensor.E4M3, Output: tensor.BF16, Rows: e.rows(), N: shape[0], K: shape[1]})
		if err != nil {
			return nil, variants.Unsupported(err.Error())
		}
		e.products[shape], choices = matmul, max(choices, len(matmul.Algorithms))
	}
	plans := make([]variants.Plan, choices)
	for e.choice = range plans {
		plans[e.choice] = planOn(e)
		plans[e.choice].Config = e.products[shapes[0]].Describe(e.choice)
	}
	return plans, nil
}

func (e cublasLtEngine) algorithm(matmul *cuda.Matmul) *cuda.Algorithm {
	return &matmul.Algorithms[min(e.choice, len(matmul.Algorithms)-1)]
}

func (e cublasLtEngine) rows() int64 { return paddedRows(e.m) }

// paddedName is the name of an input in the library's layout.
func paddedName(name string) string { return "padded_" + name }

func (e cublasLtEngine) operands() []variants.Operand {
	var operands []variants.Operand
	for _, input := range e.Inputs() {
		rows, columns := input.Shape[0], input.Shape[1]
		switch input.Name {
		case "a":
			operands = append(operands, e.rearranged(input, e.rows()*columns, columns, 1))
		case "a_scales":
			operands = append(operands, e.rearranged(input, e.rows()*columns, 1, e.rows()))
		case "w_scales", "w_down_scales":
			operands = append(operands, e.rearranged(input, rows*tensor.RoundUp(columns, 4), tensor.RoundUp(columns, 4), 1))
		default:
			operands = append(operands, variants.Reads(input)...)
		}
	}
	var workspace int64
	for _, matmul := range e.products {
		workspace = max(workspace, e.algorithm(matmul).WorkspaceBytes)
	}
	return slices.Concat(operands, variants.Scratch("workspace", workspace))
}

// rearranged moves element (row, column) to row*rowStride + column*columnStride, with NaN in the gaps.
// It is outside the timing, as a server's loader and quantiser would write this layout to begin with.
func (e cublasLtEngine) rearranged(input tensor.Spec, elements, rowStride, columnStride int64) variants.Operand {
	size, columns := input.DType.Size(), input.Shape[1]
	return variants.Prepared(paddedName(input.Name), elements*size, func(dst device.Buffer, inputs variants.Buffers) error {
		from, err := device.Download(e.dev, inputs[input.Name])
		if err != nil {
			return err
		}
		to := bytes.Repeat([]byte{0xff}, int(dst.Size()))
		for i := range input.Elements() {
			copy(to[(i/columns*rowStride+i%columns*columnStride)*size:], from[i*size:][:size])
		}
		return e.dev.Write(dst, to)
	})
}

func (cublasLtEngine) matrix(b variants.Buffers, name string) matrix {
	find := func(name string) device.Buffer {
		if padded, ok := b[paddedName(name)]; ok {
			return padded
		}
		return b[name]
	}
	return matrix{find(name), find(scalesOf(name))}
}

func (e cublasLtEngine) quantise(x device.Buffer, to matrix, k int64, _ bool) error {
	return e.quantiseStrided(x, to, k, 1, e.rows())
}

func (e cublasLtEngine) gemm(b variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error {
	matmul := e.products[[2]int64{n, k}]
	return matmul.Run(e.algorithm(matmul), cuda.MatmulOperands{
		A: a.values.Pointer(), AScales: a.scales.Pointer(), Weights: w.values.Pointer(), WeightScales: w.scales.Pointer(),
		Output: output.Pointer(), Workspace: b["workspace"].Pointer(),
	}, e.gpu.Stream())
}
