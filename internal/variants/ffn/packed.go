package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// packedEngine is tuned's on a GPU: the same GEMM, on weights that were repacked once.
type packedEngine struct{ gpuEngine }

func isWeights(name string) bool { return name == "w" || name == "w_down" }

func packedName(name string) string { return "packed_" + name }

func (e packedEngine) operands() (operands []variants.Operand) {
	for _, input := range e.Inputs() {
		if isWeights(input.Name) {
			operands = append(operands, e.packed(input))
		} else {
			operands = append(operands, variants.Reads(input)...)
		}
	}
	return operands
}

func (e packedEngine) packed(weights tensor.Spec) variants.Operand {
	half, k := weights.Shape[0]/2, weights.Shape[1]
	launch := device.Launch{Kernel: device.Kernel{Module: module, Name: "pack"}, Grid: cuda.Dim{X: half / 8, Y: k / block}, Threads: 128}
	return variants.Prepared(packedName(weights.Name), weights.Bytes(), func(dst device.Buffer, inputs variants.Buffers) error {
		return e.gpu.Launch(launch, inputs[weights.Name], dst, half, k)
	})
}

func (e packedEngine) matrix(b variants.Buffers, name string) matrix {
	m := matrixNamed(b, name)
	if isWeights(name) {
		m.values = b[packedName(name)]
	}
	return m
}

func (e packedEngine) gemm(_ variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error {
	return e.gpu.Launch(e.product("down", gemmWarps, n/2), a.values, a.scales, w.values, w.scales, output, e.m, n/2, k, e.overlap)
}

// gatedKernels go to trial. The warps decide how many blocks an SM holds, and so how full the last wave is.
func (e packedEngine) gatedKernels() (kernels []gatedKernel) {
	for _, warps := range []int64{4, 2, 3, 6, 8} {
		launch := e.product("gated", warps, e.inter)
		kernels = append(kernels, gatedKernel{fmt.Sprintf("%d warps a block", warps), func(a, w matrix, output device.Buffer) error {
			return e.gpu.Launch(launch, a.values, a.scales, w.values, w.scales, output, e.m, e.inter, e.hidden, e.overlap, e.gelu)
		}})
	}
	return kernels
}
