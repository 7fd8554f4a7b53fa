package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/kernels"
)

// gatedWarps go to trial. They decide how many blocks an SM holds, and so how full the last wave is.
var gatedWarps = []int64{4, 2, 3, 6, 8}

// packedEngine is tuned's on a GPU: the same GEMM, or one on wgmma, on weights that were repacked once. Their layout, in
// kernels/ffn/weights.cuh, serves any number of rows.
type packedEngine struct {
	gpuEngine
	launcher device.Launcher
}

func isWeights(name string) bool { return name == "w" || name == "w_down" }

func packedName(name string) string { return "packed_" + name }

func (e packedEngine) operands() (operands []workload.Operand) {
	for _, spec := range e.Inputs() {
		if isWeights(spec.Name) {
			operands = append(operands, workload.Prepared(packedName(spec.Name), spec.Bytes(), device.OnGPU(e.launcher, pack(spec))))
		} else {
			operands = append(operands, workload.Reads(spec)...)
		}
	}
	return operands
}

func pack(w tensor.Spec) launch.Launch {
	half, k := w.Shape[0]/2, w.Shape[1]
	return launch.Launch{
		Kernel: kernels.FFNPack,
		Config: launch.Config{Grid: launch.Dim{X: half / kernels.OctetRows, Y: k / block}, Block: launch.Dim{X: kernels.FFNPackThreads}},
		Params: kernels.FFNPackParams{W: kernels.At(w.Name), Packed: kernels.At(packedName(w.Name)), Half: half, K: k},
	}
}

func (packedEngine) matrix(name string, k int64) matrix {
	m := matrixNamed(name, k)
	if isWeights(name) {
		m.values = kernels.At(packedName(name))
	}
	return m
}

func (e packedEngine) packedParams(a, w matrix, output kernels.Pointer, n int64) kernels.PackedGemmParams {
	return kernels.PackedGemmParams{Product: e.gemmParams(a, w, output, n), Overlapped: e.overlap}
}

func (e packedEngine) gemm(a, w matrix, output kernels.Pointer, n int64) step {
	if e.suitsWgmma(n) {
		return step{launch: e.wgmma(e.cheapestTiling(n, w.k), a, w, output, n, kernels.NotGated)}
	}
	return step{launch: e.product(kernels.FFNDown, e.gpu.Octets(e.m), gemmWarps, n, e.packedParams(a, w, output, n))}
}

// gatedLaunches has each way to do gate, up and the activation in one launch.
func (e packedEngine) gatedLaunches(everyTiling bool) (launches []launch.Launch, descriptions []string) {
	a, w, n, code := e.matrix("a", e.hidden), e.matrix("w", e.hidden), 2*e.inter, activation.Codes[e.activation]
	if e.suitsWgmma(n) {
		tilings := []tiling{e.cheapestTiling(n, w.k)}
		if everyTiling {
			tilings = e.tilings(n)
		}
		for _, t := range tilings {
			launches, descriptions = append(launches, e.wgmma(t, a, w, e.gated(), n, code)), append(descriptions, t.String())
		}
		return launches, descriptions
	}
	params := kernels.GatedGemmParams{Gemm: e.packedParams(a, w, e.gated(), n), Activation: code}
	for _, warps := range gatedWarps {
		l := e.product(kernels.FFNGated, e.gpu.Octets(e.m), warps, n, params)
		launches, descriptions = append(launches, l), append(descriptions, fmt.Sprintf("%d warps a block", l.Block.X/kernels.WarpLanes))
	}
	return launches, descriptions
}

// tolerance is what its sums may be off by, beyond f32's rounding.
func (e packedEngine) tolerance() float64 {
	if e.suitsWgmma(2*e.inter) || e.full && e.suitsWgmma(e.hidden) {
		return fp8UnitError
	}
	return 0
}
