package ffn

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// step is one kernel of a pass: a launch of ours, or else a call of Go code or of cuBLASLt.
type step struct {
	launch launch.Launch
	call   func(device.Buffers) error
}

func runner(dev device.Device, steps []step) func(device.Buffers) error {
	return func(b device.Buffers) error {
		for _, s := range steps {
			if err := s.run(dev, b); err != nil {
				return err
			}
		}
		return nil
	}
}

func (s step) run(dev device.Device, b device.Buffers) error {
	if s.call != nil {
		return s.call(b)
	}
	return dev.(device.Launcher).Launch(b, s.launch)
}

func matrixNamed(name string, k int64) ffnop.Matrix {
	return ffnop.Matrix{Values: kernels.At(name), Scales: kernels.At(scalesOf(name)), K: k, ScalePitch: k / block}
}

// engine is a set of kernels that a pass can be built of: ours on a GPU, their CPU versions, or cuBLASLt's. All of them take m
// rows.
type engine interface {
	// rows is how many rows its GEMM reads and writes.
	rows() int64
	// operands is the problem's inputs in the engine's layout, and any workspace of its own.
	operands() []workload.Operand
	matrix(name string, k int64) ffnop.Matrix
	quantise(x kernels.Pointer, to ffnop.Matrix) step
	gemm(a, w ffnop.Matrix, output kernels.Pointer, n int64) step
	// activate reads gate and up rows that are stride elements apart.
	activate(gate, up, output kernels.Pointer, stride int64) step
}

// path is the steps, fused or not, from the quantised activations, named a, to activation(gate) * up.
type path struct {
	workspaces []workload.Operand
	steps      []step
}

// paddedRows is the height of the fused path's buffer, and of everything that cuBLASLt touches.
func paddedRows(m int64) int64 { return tensor.RoundUp(m, 16) }

func (s shape) unfusedPath(e engine) path {
	a, w, gate, up := e.matrix("a", s.hidden), e.matrix("w", s.hidden), kernels.At("gate"), kernels.At("up")
	bytes := 2 * e.rows() * s.inter
	return path{
		slices.Concat(workload.Scratch("gate", bytes), workload.Scratch("up", bytes)),
		[]step{e.gemm(a, w, gate, s.inter), e.gemm(a, w.FromRow(s.inter), up, s.inter), e.activate(gate, up, s.gated(), s.inter)},
	}
}

func fusedBytes(m, inter int64) int64 { return 2 * paddedRows(m) * 2 * inter }

func (s shape) fusedPath(e engine) path {
	both := kernels.At("gate_up")
	return path{
		workload.Scratch("gate_up", fusedBytes(s.m, s.inter)),
		[]step{
			e.gemm(e.matrix("a", s.hidden), e.matrix("w", s.hidden), both, 2*s.inter),
			e.activate(both, both.Plus(2*s.inter), s.gated(), 2*s.inter),
		},
	}
}

// gated is where a path writes.
func (s shape) gated() kernels.Pointer {
	if s.full {
		return kernels.At("gated")
	}
	return kernels.At("output")
}

// stage wraps a path in the rest of the full stage: quantising before it, and quantising and the down GEMM after.
func (s shape) stage(e engine, middle path) (steps []step, workspaces []workload.Operand) {
	if !s.full {
		return middle.steps, middle.workspaces
	}
	specs := slices.Concat(activationSpecs("a", e.rows(), s.hidden), activationSpecs("h", e.rows(), s.inter))
	specs = append(specs, tensor.New("gated", tensor.BF16, s.m, s.inter))
	output := "output"
	if e.rows() > s.m {
		output = paddedName(output)
		specs = append(specs, tensor.New(output, tensor.BF16, e.rows(), s.hidden))
	}
	for _, spec := range specs {
		workspaces = append(workspaces, workload.Scratch(spec.Name, spec.Bytes())...)
	}
	first, h := e.quantise(kernels.At("x"), e.matrix("a", s.hidden)), e.matrix("h", s.inter)
	first.launch.PDL = false // PDL must not overlap two passes
	last := []step{e.quantise(s.gated(), h), e.gemm(h, e.matrix("w_down", s.inter), kernels.At(output), s.hidden)}
	return slices.Concat([]step{first}, middle.steps, last), slices.Concat(middle.workspaces, workspaces)
}

// plan runs the problem's stage around a path. tolerance is that of the engine's GEMM.
func (p *problem) plan(e engine, middle path, tolerance float64) workload.Plan {
	steps, workspaces := p.stage(e, middle)
	if p.full && e.rows() > p.m {
		steps = append(steps, step{call: func(b device.Buffers) error {
			return p.dev.Copy(b["output"], b[paddedName("output")].Slice(0, b["output"].Size()))
		}})
	}
	return workload.Plan{
		Operands: slices.Concat(e.operands(), workspaces, []workload.Operand{workload.Writes(p.output())}),
		Run:      runner(p.dev, steps),
		Check:    p.checker(tolerance),
	}
}
