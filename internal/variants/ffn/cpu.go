package ffn

import (
	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	ffnop "github.com/fp4bench/fp4bench/internal/ops/ffn"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/kernels"
)

// cpuEngine is the CPU version of kernels/ffn.
type cpuEngine struct{ plainLayout }

// onCPU wraps a Go function as a step. The function resolves pointers with at.
func onCPU(kernel func(at memory)) step {
	return step{call: func(b device.Buffers) error {
		kernel(func(p kernels.Pointer) []byte { return b.From(p).Bytes() })
		return nil
	}}
}

type memory func(kernels.Pointer) []byte

func (cpuEngine) quantise(x kernels.Pointer, to ffnop.Matrix) step {
	return onCPU(func(at memory) { quantiseBlocks(at(x), at(to.Values), at(to.Scales)) })
}

// quantiseBlocks is the recipe for activations, which makes the gate-up stage's inputs too.
func quantiseBlocks(x, values, scales []byte) {
	for b := range int64(len(x)) / 2 / block {
		var amax float32
		for i := b * block; i < (b+1)*block; i++ {
			amax = max(amax, tensor.BF16.Value(x, i), -tensor.BF16.Value(x, i))
		}
		scale := max(amax/minifloat.MaxE4M3, 1e-12)
		tensor.F32.SetValue(scales, b, scale)
		for i := b * block; i < (b+1)*block; i++ {
			values[i] = minifloat.EncodeE4M3(tensor.BF16.Value(x, i) / scale)
		}
	}
}

func (e cpuEngine) activate(gate, up, output kernels.Pointer, stride int64) step {
	return onCPU(func(at memory) {
		gates, ups, outputs := at(gate), at(up), at(output)
		for i := range e.m * e.inter {
			from := i/e.inter*stride + i%e.inter
			tensor.BF16.SetValue(outputs, i, activation.Named(e.activation).Product(tensor.BF16.Value(gates, from), tensor.BF16.Value(ups, from)))
		}
	})
}

func (e cpuEngine) gemm(a, w ffnop.Matrix, output kernels.Pointer, n int64) step {
	return onCPU(func(at memory) {
		inputs, outputs := e.gemmInputs(at, a, w), at(output)
		parallel.For(n, 1, func(start, end int64) {
			sums := make([]float32, e.m)
			for column := start; column < end; column++ {
				inputs.sumColumn(sums, column)
				for row, sum := range sums {
					tensor.BF16.SetValue(outputs, int64(row)*n+column, sum)
				}
			}
		})
	})
}

// gatedPath does gate, up and the activation in one step.
func (e cpuEngine) gatedPath() path {
	return path{steps: []step{onCPU(func(at memory) {
		inputs, outputs := e.gemmInputs(at, e.matrix("a", e.hidden), e.matrix("w", e.hidden)), at(e.gated())
		parallel.For(e.inter, 1, func(start, end int64) {
			gates, ups := make([]float32, e.m), make([]float32, e.m)
			for column := start; column < end; column++ {
				inputs.sumColumn(gates, column)
				inputs.sumColumn(ups, e.inter+column)
				for row, gate := range gates {
					tensor.BF16.SetValue(outputs, int64(row)*e.inter+column, activation.Named(e.activation).Product(tensor.BF16.Round(gate), tensor.BF16.Round(ups[row])))
				}
			}
		})
	})}}
}

// gemmInputs are a GEMM's operands, with the activations widened to f32.
type gemmInputs struct {
	k                   int64
	a, aScales, wScales []float32
	w                   []byte
}

func (e cpuEngine) gemmInputs(at memory, a, w ffnop.Matrix) gemmInputs {
	f := gemmInputs{k: w.K, a: make([]float32, e.m*w.K), aScales: tensor.View[float32](at(a.Scales)), wScales: tensor.View[float32](at(w.Scales)), w: at(w.Values)}
	widen(f.a, at(a.Values))
	return f
}

func widen(dst []float32, codes []byte) {
	for i := range dst {
		dst[i] = minifloat.DecodeE4M3(codes[i])
	}
}

// sumColumn multiplies every row of a by one row of w, in f32, applying the scales once a block.
func (f gemmInputs) sumColumn(sums []float32, column int64) {
	wScales := f.wScales[column/block*(f.k/block):]
	clear(sums)
	var widened [block]float32
	for first := int64(0); first < f.k; first += block {
		widen(widened[:], f.w[column*f.k+first:])
		for row := range sums {
			at := int64(row)*f.k + first
			sums[row] += tensor.Dot(widened[:], f.a[at:]) * (f.aScales[at/block] * wScales[first/block])
		}
	}
}
