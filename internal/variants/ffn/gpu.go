package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const module = "ffn"

// tiling is how kernels/ffn/gemm.cuh shares out a product.
type tiling struct {
	warps int64
	// wholeWaves makes tiles shorter until they fill the last wave, so that no few blocks run on alone.
	wholeWaves bool
}

var (
	// gemmTiling is fixed, because the order of a sum must not depend on N.
	gemmTiling = tiling{8, true}
	// gatedTilings go to trial, as the best one depends on how the shape falls into waves.
	gatedTilings = []tiling{{4, false}, {4, true}, {8, false}, {8, true}}
)

func (t tiling) String() string {
	if t.wholeWaves {
		return fmt.Sprintf("%d warps a block, in whole waves", t.warps)
	}
	return fmt.Sprintf("%d warps a block, on full tiles", t.warps)
}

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
	return e.multiply("gemm", gemmTiling, a, w, output, n/2, k)
}

func (e gpuEngine) gatedKernels() (kernels []gatedKernel) {
	for _, t := range gatedTilings {
		kernels = append(kernels, gatedKernel{t.String(), func(a, w matrix, output device.Buffer) error {
			return e.multiply("gated", t, a, w, output, e.inter, e.hidden, e.gelu)
		}})
	}
	return kernels
}

// multiply launches a kernel of that family on weights that have two halves of so many rows.
func (e gpuEngine) multiply(family string, t tiling, a, w matrix, output device.Buffer, half, k int64, more ...any) error {
	octets := variants.Octets(e.m)
	tiles := tensor.CeilDiv(octets, 2)
	launch := device.Launch{
		Kernel:      device.Kernel{Module: module, Name: fmt.Sprintf("%s_%d", family, octets)},
		Grid:        cuda.Dim{X: tensor.CeilDiv(e.m, 8*octets), Y: half / (8 * tiles)},
		Threads:     32 * t.warps,
		SharedBytes: int(t.warps * variants.WarpTotalsBytes(tiles, octets)),
		Early:       e.overlap,
	}
	if t.wholeWaves {
		wave, err := e.gpu.Wave(launch)
		if err != nil {
			return err
		}
		launch.Grid.Y = min(tensor.RoundUp(launch.Grid.Y, wave), half/4)
	}
	return e.gpu.Launch(launch, append([]any{a.values, a.scales, w.values, w.scales, output, e.m, half, k, e.overlap}, more...)...)
}
