package ffn

import (
	"math"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/minifloat"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// cpuEngine is the Go twin of kernels/ffn.
type cpuEngine struct{ plainLayout }

func (cpuEngine) quantise(x device.Buffer, to matrix, _ int64, _ bool) error {
	quantiseBlocks(x.Bytes(), to.values.Bytes(), to.scales.Bytes())
	return nil
}

func (e cpuEngine) activate(gate, up, output device.Buffer, stride int64) error {
	for i := range e.m * e.inter {
		at := i/e.inter*stride + i%e.inter
		tensor.BF16.SetValue(output.Bytes(), i, e.gateUp(tensor.BF16.Value(gate.Bytes(), at), tensor.BF16.Value(up.Bytes(), at)))
	}
	return nil
}

func (e cpuEngine) gateUp(gate, up float32) float32 {
	if e.gelu {
		return 0.5 * gate * float32(math.Erfc(float64(-gate/math.Sqrt2))) * up
	}
	return gate / (1 + float32(math.Exp(float64(-gate)))) * up
}

func (e cpuEngine) gemm(_ variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error {
	values := widen(make([]float32, e.m*k), a.values.Bytes())
	parallel.For(n, 1, func(start, end int64) {
		sums := make([]float32, e.m)
		for column := start; column < end; column++ {
			for row, sum := range columnSums(sums, values, a, w, column) {
				tensor.BF16.SetValue(output.Bytes(), int64(row)*n+column, sum)
			}
		}
	})
	return nil
}

func (e cpuEngine) gatedKernels() []gatedKernel { return []gatedKernel{{run: e.gated}} }

func (e cpuEngine) gated(a, w matrix, output device.Buffer) error {
	values := widen(make([]float32, e.m*e.hidden), a.values.Bytes())
	parallel.For(e.inter, 1, func(start, end int64) {
		gates, ups := make([]float32, e.m), make([]float32, e.m)
		for column := start; column < end; column++ {
			columnSums(ups, values, a, w, e.inter+column)
			for row, gate := range columnSums(gates, values, a, w, column) {
				tensor.BF16.SetValue(output.Bytes(), int64(row)*e.inter+column, e.gateUp(tensor.BF16.Round(gate), tensor.BF16.Round(ups[row])))
			}
		}
	})
	return nil
}

func widen(dst []float32, codes []byte) []float32 {
	for i := range dst {
		dst[i] = minifloat.DecodeE4M3(codes[i])
	}
	return dst
}

// columnSums multiplies every row of a by one row of w, in f32, applying the scales once a block.
func columnSums(sums, aValues []float32, a, w matrix, column int64) []float32 {
	k := int64(len(aValues) / len(sums))
	aScales, wScales := tensor.View[float32](a.scales.Bytes()), tensor.View[float32](w.scales.Bytes())[column/block*(k/block):]
	clear(sums)
	var weights [block]float32
	for first := int64(0); first < k; first += block {
		widen(weights[:], w.values.Bytes()[column*k+first:])
		for row := range sums {
			at := int64(row)*k + first
			var sum float32
			for i, x := range (*[block]float32)(aValues[at:]) {
				sum += x * weights[i]
			}
			sums[row] += sum * (aScales[at/block] * wScales[first/block])
		}
	}
	return sums
}
