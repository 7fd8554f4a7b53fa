package ffn

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const module = "ffn"

// tiling is a block of kernels/ffn/gemm.cuh: its warps, and its tiles of 8 rows from each half of the weights.
type tiling struct{ warps, tiles int64 }

func (t tiling) String() string {
	return fmt.Sprintf("%d warps on %d rows a block", t.warps, 16*t.tiles)
}

// gemmTiling does not depend on N, so neither does the order of a sum.
func (p *problem) gemmTiling() tiling { return tiling{8, tensor.CeilDiv(variants.Octets(p.m), 2)} }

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
	launch := e.product("gemm", e.gemmTiling(), n/2)
	wave, err := e.gpu.Wave(launch)
	if err != nil {
		return err
	}
	launch.Grid.Y = min(tensor.RoundUp(launch.Grid.Y, wave), n/8)
	return e.gpu.Launch(launch, a.values, a.scales, w.values, w.scales, output, e.m, n/2, k)
}

// product is a launch of a kernel of that family, on weights that have two halves of so many rows.
func (e gpuEngine) product(family string, t tiling, half int64) device.Launch {
	octets := variants.Octets(e.m)
	return device.Launch{
		Kernel:      device.Kernel{Module: module, Name: fmt.Sprintf("%s_%d_%d", family, octets, t.tiles)},
		Grid:        cuda.Dim{X: tensor.CeilDiv(e.m, 8*octets), Y: half / (8 * t.tiles)},
		Threads:     32 * t.warps,
		SharedBytes: int(t.warps * variants.WarpTotalsBytes(t.tiles, octets)),
		Early:       e.overlap,
	}
}
