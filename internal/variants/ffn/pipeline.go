package ffn

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// matrix is E4M3 values with their scales.
type matrix struct{ values, scales device.Buffer }

func matrixNamed(b variants.Buffers, name string) matrix { return matrix{b[name], b[scalesOf(name)]} }

// half is the gate (0) or the up (1) part of the one weight buffer, as a view.
func (w matrix) half(which int64) matrix {
	of := func(b device.Buffer) device.Buffer { return b.Slice(which*b.Size()/2, b.Size()/2) }
	return matrix{of(w.values), of(w.scales)}
}

// engine is a set of kernels that a pipeline can be built on: ours on a GPU, their Go twins, or cuBLASLt's.
// All of them take m rows.
type engine interface {
	// rows is how many rows its GEMM reads and writes.
	rows() int64
	// operands is the problem's inputs in the engine's layout, and any workspace of its own.
	operands() []variants.Operand
	matrix(b variants.Buffers, name string) matrix
	quantise(x device.Buffer, to matrix, k int64, opensPass bool) error
	gemm(b variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error
	// activate reads gate and up rows that are stride elements apart.
	activate(gate, up, output device.Buffer, stride int64) error
}

// arm is a way from the quantised activations, named a, to the gated product.
type arm struct {
	workspaces []variants.Operand
	run        func(b variants.Buffers, gated device.Buffer) error
}

// paddedRows is the height of the published fused buffer, and of everything that cuBLASLt touches.
func paddedRows(m int64) int64 { return tensor.RoundUp(m, 16) }

func (p *problem) unfusedArm(e engine) arm {
	bytes := 2 * e.rows() * p.inter
	return arm{
		slices.Concat(variants.Scratch("gate", bytes), variants.Scratch("up", bytes)),
		func(b variants.Buffers, gated device.Buffer) error {
			a, w := e.matrix(b, "a"), e.matrix(b, "w")
			return cmp.Or(
				e.gemm(b, a, w.half(0), b["gate"], p.inter, p.hidden),
				e.gemm(b, a, w.half(1), b["up"], p.inter, p.hidden),
				e.activate(b["gate"], b["up"], gated, p.inter),
			)
		},
	}
}

func fusedBytes(m, inter int64) int64 { return 2 * paddedRows(m) * 2 * inter }

func (p *problem) fusedArm(e engine) arm {
	return arm{
		variants.Scratch("gate_up", fusedBytes(p.m, p.inter)),
		func(b variants.Buffers, gated device.Buffer) error {
			both := b["gate_up"]
			return cmp.Or(
				e.gemm(b, e.matrix(b, "a"), e.matrix(b, "w"), both, 2*p.inter, p.hidden),
				e.activate(both, both.Slice(2*p.inter, both.Size()-2*p.inter), gated, 2*p.inter),
			)
		},
	}
}

// gatedName is the operand that an arm writes.
func (p *problem) gatedName() string {
	if p.full {
		return "gated"
	}
	return "output"
}

// plan puts an arm into the problem's stage. tolerance is that of the engine's GEMM.
func (p *problem) plan(e engine, middle arm, tolerance float64) variants.Plan {
	plan := variants.Plan{
		Operands: slices.Concat(e.operands(), middle.workspaces, []variants.Operand{variants.Writes(p.output())}),
		Run:      func(b variants.Buffers) error { return middle.run(b, b["output"]) },
		Check:    p.Checker(tolerance),
	}
	if !p.full {
		return plan
	}
	workspaces := slices.Concat(activationSpecs("a", e.rows(), p.hidden), activationSpecs("h", e.rows(), p.inter))
	workspaces = append(workspaces, tensor.New("gated", tensor.BF16, p.m, p.inter))
	padded := e.rows() > p.m
	if padded {
		workspaces = append(workspaces, tensor.New("padded_output", tensor.BF16, e.rows(), p.hidden))
	}
	for _, spec := range workspaces {
		plan.Operands = append(plan.Operands, variants.Scratch(spec.Name, spec.Bytes())...)
	}
	plan.Run = func(b variants.Buffers) error {
		h, down, output := e.matrix(b, "h"), e.matrix(b, "w_down"), b["output"]
		err := cmp.Or(e.quantise(b["x"], e.matrix(b, "a"), p.hidden, true), middle.run(b, b["gated"]), e.quantise(b["gated"], h, p.inter, false))
		if !padded {
			return cmp.Or(err, e.gemm(b, h, down, output, p.hidden, p.inter))
		}
		return cmp.Or(err, e.gemm(b, h, down, b["padded_output"], p.hidden, p.inter), p.dev.Copy(output, b["padded_output"].Slice(0, output.Size())))
	}
	return plan
}
