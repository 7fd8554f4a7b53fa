package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const module = "ffn"

// gemmWarps is fixed, because the order of a sum must not depend on N.
const gemmWarps = 8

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

// gemm makes its tiles shorter until they fill the last wave, so that no few blocks run on alone.
func (e gpuEngine) gemm(_ variants.Buffers, a, w matrix, output device.Buffer, n, k int64) error {
	launch := e.product("gemm", gemmWarps, n/2)
	wave, err := e.gpu.Wave(launch)
	if err != nil {
		return err
	}
	launch.Grid.Y = min(tensor.RoundUp(launch.Grid.Y, wave), n/8)
	return e.gpu.Launch(launch, a.values, a.scales, w.values, w.scales, output, e.m, n/2, k)
}

// product is a launch of a kernel of that family, on weights that have two halves of so many rows.
func (e gpuEngine) product(family string, warps, half int64) device.Launch {
	octets := variants.Octets(e.m)
	tiles := tensor.CeilDiv(octets, 2)
	return device.Launch{
		Kernel:      device.Kernel{Module: module, Name: fmt.Sprintf("%s_%d", family, octets)},
		Grid:        cuda.Dim{X: tensor.CeilDiv(e.m, 8*octets), Y: half / (8 * tiles)},
		Threads:     32 * warps,
		SharedBytes: int(warps * variants.WarpTotalsBytes(tiles, octets)),
		Early:       e.overlap,
	}
}
