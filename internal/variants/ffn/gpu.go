package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const module = "ffn"

// Sizes of kernels/ffn/gemm.cuh and streamed.cuh.
const (
	gemmWarps, tileRows, gemmBlocksPerSM = 8, 16, 2
	streamProducers, pairsPerTile        = 4, 8
)

// gpuEngine launches kernels/ffn.
type gpuEngine struct {
	plainLayout
	gpu *device.GPU
	// overlap starts each kernel but a pass's first under the one before it.
	overlap bool
}

func (e gpuEngine) quantise(x device.Buffer, to matrix, k int64, opensPass bool) error {
	e.overlap = e.overlap && !opensPass
	return e.quantiseStrided(x, to, k, k/block, 1)
}

// quantiseStrided puts the scale of a row's block at row*rowStride + block*blockStride.
func (e gpuEngine) quantiseStrided(x device.Buffer, to matrix, k, rowStride, blockStride int64) error {
	launch := device.Covering(device.Kernel{Module: module, Name: "quantise"}, k, 256, block/32)
	launch.Grid.Y, launch.Early = e.m, e.overlap
	return e.gpu.Launch(launch, x, to.values, to.scales, k/block, rowStride, blockStride)
}

func (e gpuEngine) activate(gate, up, output device.Buffer, stride int64) error {
	launch := device.Covering(device.Kernel{Module: module, Name: "activate"}, e.inter, 256, 2)
	launch.Grid.Y = e.m
	return e.gpu.Launch(launch, gate, up, output, e.inter, stride, e.gelu)
}

func (e gpuEngine) gemm(_ variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error {
	return e.multiply(e.gemmLaunch("gemm", n/2), a, w, output, n/2, k, e.overlap)
}

func (e gpuEngine) multiply(launch device.Launch, a, w matrix, output device.Buffer, half, k int64, more ...any) error {
	launch.Early = e.overlap
	return e.gpu.Launch(launch, append([]any{a.values, a.scales, w.values, w.scales, output, e.m, half, k}, more...)...)
}

func (e gpuEngine) kernel(family string) device.Kernel {
	return device.Kernel{Module: module, Name: fmt.Sprintf("%s_%d", family, variants.Octets(e.m))}
}

// gemmLaunch makes tiles shorter until they fill whole waves, so that no few blocks run on alone at the end.
func (e gpuEngine) gemmLaunch(family string, half int64) device.Launch {
	octets := variants.Octets(e.m)
	wave := gemmBlocksPerSM * int64(e.gpu.Info().Processors)
	return device.Launch{
		Kernel:      e.kernel(family),
		Grid:        cuda.Dim{X: tensor.CeilDiv(e.m, 8*octets), Y: min(tensor.RoundUp(half/tileRows, wave), half/4)},
		Threads:     32 * gemmWarps,
		SharedBytes: int(gemmWarps * variants.WarpTotalsBytes(2, octets)),
	}
}

func (e gpuEngine) gatedKernels() []gatedKernel {
	var kernels []gatedKernel
	octets := variants.Octets(e.m)
	for _, shape := range []struct{ warps, depth int64 }{{8, 3}, {8, 4}, {8, 5}, {8, 6}, {16, 2}, {16, 3}} {
		sharedBytes := variants.RingStartBytes + shape.depth*2*pairsPerTile*(shape.warps*block+64) +
			2*shape.warps*(variants.WarpTotalsBytes(1, octets)+128) + e.hidden/block*8*octets*(block+4)
		if e.m > 8*octets || e.hidden > 16*shape.warps*block || sharedBytes > e.gpu.SharedBytesEach(1) {
			continue
		}
		for _, blocks := range []int64{132, variants.EvenBlocks(e.inter/pairsPerTile, int64(e.gpu.Info().Processors))} {
			launch := device.Launch{
				Kernel:      e.kernel("streamed"),
				Grid:        cuda.Dim{X: min(blocks, e.inter/pairsPerTile)},
				Threads:     32 * (streamProducers + shape.warps),
				SharedBytes: int(sharedBytes),
			}
			kernels = append(kernels, gatedKernel{
				fmt.Sprintf("ring of %d stages of %d along K %d", shape.depth, shape.warps*block, blocks),
				func(a, w matrix, output device.Buffer) error {
					return e.multiply(launch, a, w, output, e.inter, e.hidden, shape.depth, e.gelu)
				},
			})
		}
	}
	for _, lanes := range []int64{0, 16, 32} {
		early := lanes << 1
		if e.overlap {
			early++
		}
		kernels = append(kernels, gatedKernel{fmt.Sprint("direct loads", lanes), func(a, w matrix, output device.Buffer) error {
			return e.multiply(e.gemmLaunch("gated", e.inter), a, w, output, e.inter, e.hidden, early, e.gelu)
		}})
	}
	return kernels
}
