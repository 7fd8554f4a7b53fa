package gemv

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/kernels"
)

// The bias is large and the residual nearly cancels it, so rounding between the two would lose most of the product.
func TestEveryKernelAddsABiasAndAResidualInF32(t *testing.T) {
	gpu := benchtest.GPU(t)
	for _, flags := range [][]string{
		{"shape", "2240x19", "batch", "3"}, {"shape", "2240x136", "batch", "9", "weights", "nvfp4"}, {"shape", "1160x277", "batch", "70"},
	} {
		opened, err := open(benchtest.Case(t, Workload, append(flags, "dtype", "bf16")...), gpu, 0)
		benchtest.Must(t, err)
		p := opened.(*problem)
		host := p.synthesiseWeights()
		for name, data := range tensor.NewHost(p.activations(), tensor.New(gemm.Bias, p.DType, p.N), tensor.New(gemm.Residual, p.DType, p.batch, p.N)) {
			host[name] = data
		}
		for i := range p.batch * p.K {
			p.DType.SetValue(host[gemm.Input], i, float32(i%13-6)/32)
		}
		bias := func(i int64) float32 { return float32(i%p.N%7-3) * 64 }
		rest := func(i int64) float32 { return float32(i%5 - 2) }
		for i := range p.batch * p.N {
			p.DType.SetValue(host[gemm.Bias], i%p.N, bias(i))
			p.DType.SetValue(host[gemm.Residual], i, rest(i)-bias(i))
		}

		with := func(addsBias, addsResidual bool) []ops.Pass {
			op := p.op()
			op.AddsBias, op.AddsResidual = addsBias, addsResidual
			return op.OtherPasses(gpu.Facts())
		}
		plain := with(false, false)
		for _, c := range []struct {
			passes []ops.Pass
			added  func(int64) float32
		}{{with(true, true), rest}, {with(true, false), bias}, {with(false, true), func(i int64) float32 { return rest(i) - bias(i) }}} {
			for at, pass := range c.passes {
				products, outputs := outputOf(t, gpu, p, host, plain[at]), outputOf(t, gpu, p, host, pass)
				for i, got := range outputs {
					product, want := float64(products[i]), float64(products[i]+c.added(int64(i)))
					if bound := p.DType.Roundoff()*(math.Abs(product)+math.Abs(want)) + 1e-4; !(math.Abs(float64(got)-want) <= bound) {
						t.Fatalf("%v, %s: output %d is %g, and not %g", flags, pass.Description, i, got, want)
					}
				}
			}
		}
	}
}

func TestEveryKernelGates(t *testing.T) {
	gpu := benchtest.GPU(t)
	for _, flags := range [][]string{
		{"shape", "2240x32", "batch", "3"}, {"shape", "512x4224", "batch", "13", "weights", "nvfp4"}, {"shape", "1160x288", "batch", "70"},
		{"shape", "512x256", "batch", "40", "weights", "fp8", "act-quant", "fp8-block"},
	} {
		opened, err := open(benchtest.Case(t, Workload, append(flags, "dtype", "bf16")...), gpu, 0)
		benchtest.Must(t, err)
		p := opened.(*problem)
		host, width := p.synthesiseWeights(), p.N/2
		maps.Copy(host, tensor.NewHost(p.activations(), tensor.New(gemm.Bias, p.DType, p.N)))
		for i := range p.batch * p.K {
			p.DType.SetValue(host[gemm.Input], i, float32(i%13-6)/32)
		}
		bias := func(column int64) float64 { return float64(column%7-3) / 4 }
		for column := range p.N {
			p.DType.SetValue(host[gemm.Bias], column, float32(bias(column)))
		}

		op := p.op()
		products := outputOf(t, gpu, p, host, op.OtherPasses(gpu.Facts())[0])
		op.AddsBias, op.Gated, op.Chained = true, true, true
		for _, pass := range op.OtherPasses(gpu.Facts()) {
			var errors, squares float64
			for i, got := range outputOf(t, gpu, p, host, pass)[:p.batch*width] {
				column := int64(i) % width
				at := int64(i)/width*p.N + column + column/kernels.TileColumns*kernels.TileColumns
				gate, up := float64(products[at])+bias(column), float64(products[at+kernels.TileColumns])+bias(width+column)
				want := gate / (1 + math.Exp(-gate)) * up
				errors, squares = errors+math.Pow(float64(got)-want, 2), squares+want*want
			}
			if relative := math.Sqrt(errors / squares); !(relative < 4*p.DType.Roundoff()) {
				t.Errorf("%v, %s: the relative error is %g", flags, pass.Description, relative)
			}
		}
	}
}

func outputOf(t *testing.T, gpu *device.GPU, p *problem, host tensor.Host, pass ops.Pass) []float32 {
	t.Helper()
	packed := p.op().Weights()[0]
	sizes := map[string]int64{gemm.Output: p.output().Bytes(), packed.Name: packed.Bytes}
	for name, data := range host {
		sizes[name] = int64(len(data))
	}
	for _, w := range pass.Workspaces {
		sizes[w.Name] = w.Bytes
	}
	buffers := device.Buffers{}
	for name, bytes := range sizes {
		b, err := gpu.Alloc(bytes)
		benchtest.Must(t, err)
		defer func() { benchtest.Must(t, gpu.Free(b)) }()
		buffers[name] = b
	}
	benchtest.Must(t, device.Upload(gpu, buffers, host))
	benchtest.Must(t, gpu.Launch(buffers, slices.Concat(packed.Repack(), pass.Launches)...))
	data, err := device.Download(gpu, buffers[gemm.Output])
	benchtest.Must(t, err)
	values := make([]float32, p.batch*p.N)
	p.DType.Widen(values, data)
	return values
}
