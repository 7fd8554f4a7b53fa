package ffn

import (
	"math"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/parallel"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
	"github.com/fp4bench/fp4bench/internal/workload/check"
	"github.com/fp4bench/fp4bench/kernels"
)

// The tensors that the problem keeps beside those of package check.
const (
	// gatedExpected holds a check.Expected for each output of the activation.
	gatedExpected = "reference gated"
	// drawnRows holds the bf16 rows that the gate-up stage's activations are quantised from.
	drawnRows = "drawn rows"
)

// roundings is what a variant may do on its way to the gated product.
type roundings struct {
	// sumError is that of gate and up, as a share of their norms.
	sumError float64
	// any lets gate, up and the activation each be rounded to bf16 or kept in f32. Without it gate and up are
	// rounded, and the activation is not.
	any bool
}

// reference has the steps of docs/ffn.md for some rows, which lie in check.Rows between the steps.
// Each is a kernel of kernels/reference/ffn.cuh on a GPU, and that kernel's twin on the CPU.
type reference struct {
	*problem
	roundings
	sources device.Buffers
	rows    int64
}

// run works from a first row of the sources, and names the source that then has the expected outputs.
func (r reference) run(first int64) (expected string, err error) {
	steps := []func() error{func() error { return r.dequantise(first) }, r.multiplyBy("w", r.hidden, 2*r.inter), r.gate}
	expected = gatedExpected
	if r.full {
		x := kernels.At("x").Plus(first * r.hidden * tensor.BF16.Size())
		steps = []func() error{
			func() error { return check.Widen(r.dev, r.sources, x, tensor.BF16, r.rows*r.hidden) },
			r.requantise(r.hidden), r.multiplyBy("w", r.hidden, 2*r.inter), r.gate,
			r.requantise(r.inter), r.multiplyBy("w_down", r.inter, r.hidden),
		}
		expected = check.Products
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return "", err
		}
	}
	return expected, nil
}

// onDevice runs a kernel with a thread for each item, or else its twin.
func (r reference) onDevice(kernel kernels.Kernel, params any, items int64, twin func(values []float64)) error {
	if gpu, onGPU := r.dev.(device.Launcher); onGPU {
		return gpu.Launch(r.sources, launch.Launch{Kernel: kernel, Config: gpu.Facts().StridedEach(items, 1), Params: params})
	}
	twin(tensor.View[float64](r.sources[check.Rows].Bytes()))
	return nil
}

func (r reference) dequantise(first int64) error {
	p := kernels.ReferenceDequantiseParams{
		Codes: kernels.At("a").Plus(first * r.hidden), Scales: kernels.At("a_scales").Plus(first * r.hidden / block * tensor.F32.Size()),
		To: kernels.At(check.Rows), Count: r.rows * r.hidden,
	}
	return r.onDevice(kernels.ReferenceDequantise, p, p.Count, func(values []float64) {
		dequantise(values[:p.Count], r.sources.From(p.Codes).Bytes(), tensor.View[float32](r.sources.From(p.Scales).Bytes()))
	})
}

func dequantise(values []float64, codes []byte, scales []float32) {
	for i := range values {
		values[i] = float64(minifloat.DecodeE4M3(codes[i])) * float64(scales[i/block])
	}
}

// multiplyBy dequantises the weights, and then knows nothing of blocks.
func (r reference) multiplyBy(name string, k, n int64) func() error {
	w := check.Weights{
		ReferenceWeights: kernels.ReferenceWeights{
			Codes: kernels.At(name), Scales: kernels.At(scalesOf(name)), Extra: kernels.Null,
			Kind: kernels.FP8Weights, Bits: 8, Group: block, K: int32(k), N: int32(n),
		},
		Column: func(sources tensor.Host, n int64, column []float64) {
			dequantise(column, sources[name][n*k:], tensor.View[float32](sources[scalesOf(name)])[n/block*(k/block):])
		},
	}
	return func() error { return check.Multiply(r.dev, r.sources, w, r.rows) }
}

// requantise replaces each value with what it becomes in bf16 and then in block-scaled E4M3.
func (r reference) requantise(width int64) func() error {
	p := kernels.ReferenceRequantiseParams{Values: kernels.At(check.Rows), Blocks: r.rows * width / block}
	return func() error {
		return r.onDevice(kernels.ReferenceRequantise, p, p.Blocks, func(values []float64) {
			for elements := range slices.Chunk(values[:r.rows*width], block) {
				amax := max(roundBF16(slices.Max(elements)), -roundBF16(slices.Min(elements)))
				scale := float64(float32(max(amax/minifloat.MaxE4M3, 1e-12)))
				for i, x := range elements {
					elements[i] = roundE4M3(float64(float32(roundBF16(x)/scale))) * scale
				}
			}
		})
	}
}

// roundE4M3 goes by the format's spacing, so that it shares no rounding with a variant.
func roundE4M3(x float64) float64 {
	magnitude := min(math.Abs(x), minifloat.MaxE4M3)
	spacing := math.Ldexp(1, math.Ilogb(max(magnitude, 0x1p-6))-3)
	return math.Copysign(math.RoundToEven(magnitude/spacing)*spacing, x)
}

func roundBF16(x float64) float64 { return float64(tensor.BF16.Round(float32(x))) }

func (r reference) gate() error {
	p := kernels.ReferenceGatedParams{
		GateUp: kernels.At(check.Products), Gated: kernels.At(gatedExpected), Values: kernels.At(check.Rows), Rows: r.rows, Inter: r.inter,
		SumError: r.sumError, Activation: activation.Codes[r.activation], AnyRounding: r.any,
	}
	return r.onDevice(kernels.ReferenceGated, p, r.rows*r.inter, func(values []float64) {
		gateUp, gated := check.ViewExpected(r.sources[check.Products].Bytes()), check.ViewExpected(r.sources[gatedExpected].Bytes())
		parallel.For(r.rows*r.inter, block, func(start, end int64) {
			for i := start; i < end; i++ {
				row := gateUp[i/r.inter*2*r.inter:]
				gated[i] = r.gatedProduct(row[i%r.inter], row[r.inter+i%r.inter])
				values[i] = gated[i].Value
			}
		})
	})
}

// reach is the lowest and the highest that a sum may be when it enters the activation. Rounded, that is
// mostly just one value.
func (r roundings) reach(sum check.Expected) (low, high float64) {
	low, high = sum.Value-r.sumError*sum.Norm, sum.Value+r.sumError*sum.Norm
	if r.any {
		return min(low, roundBF16(low)), max(high, roundBF16(high))
	}
	return roundBF16(low), roundBF16(high)
}

// gatedProduct has slack for any gate and up within reach, then for f32 arithmetic and the roundings after.
// Its norm is about how far a whole norm of error in both sums would move it.
func (r reference) gatedProduct(gate, up check.Expected) check.Expected {
	factor := activation.Reference(r.activation, roundBF16(gate.Value))
	want := factor * roundBF16(up.Value)

	lowGate, highGate := r.reach(gate)
	lowUp, highUp := r.reach(up)
	largestUp, width := max(-lowUp, highUp), highGate-lowGate
	farthest := func(end float64) float64 {
		there := activation.Reference(r.activation, end)
		return max(math.Abs(there*lowUp-want), math.Abs(there*highUp-want))
	}
	// Between its ends the activation strays from a line by under an eighth of the width squared.
	shift := max(farthest(lowGate), farthest(highGate)) + width*width/8*largestUp
	const f32Error, f32Underflow = 0x1p-16, 0x1p-120
	after := tensor.BF16.Roundoff() + f32Error
	if r.any {
		after += tensor.BF16.Roundoff()
	}
	return check.Expected{
		Value: want, Norm: math.Abs(up.Value)*gate.Norm + math.Abs(factor)*up.Norm,
		Slack: shift + after*(math.Abs(want)+shift) + f32Underflow*(1+largestUp),
	}
}
