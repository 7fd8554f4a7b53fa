package quantize

import (
	"cmp"
	"strings"

	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

const (
	module       = "quantize"
	blockThreads = 256

	// What a thread takes, in kernels/quantize/fused.cuh and amax.cuh.
	runElements = 16
	amaxVectors = 4
	vectorBytes = 16
)

func kernel(words ...string) device.Kernel {
	return device.Kernel{Module: module, Name: strings.Join(words, "_")}
}

func clearAmax(gpu *device.GPU, amax device.Buffer) error {
	return gpu.Launch(device.Covering(kernel("clear_amax"), 1, 1, 1), amax)
}

func (p *problem) naiveOnGPU(gpu *device.GPU, b variants.Buffers) (err error) {
	step := func(k device.Kernel, items int64, args ...any) {
		err = cmp.Or(err, gpu.Launch(device.Covering(k, items, blockThreads, 1), args...))
	}
	name, dtype, values, count := string(p.scheme), p.input.DType.Flag(), b["input"], p.input.Elements()
	if p.scheme != e2m1 {
		blocks := count / p.scheme.block()
		step(kernel("naive_maxima", name, dtype), blocks, values, b["maxima"], blocks)
		if p.computesAmax() {
			err = cmp.Or(err, clearAmax(gpu, b["amax"]))
			step(kernel("naive_amax"), blocks, b["maxima"], b["amax"], blocks)
		}
		step(kernel("naive_scales", name), blocks, b["maxima"], b["amax"], b["scales"], b["multipliers"], b["global_scale"], blocks)
		step(kernel("naive_multiply", name, dtype), count, values, b["multipliers"], b["scaled"], count)
		dtype, values = tensor.F32.Flag(), b["scaled"]
	}
	step(kernel("naive_round", dtype), count, values, b["unpacked"], count)
	step(kernel("naive_pack"), b["codes"].Size(), b["unpacked"], b["codes"], count)
	return err
}

// fusedOnGPU passes null for the operands that the scheme does not have.
func (p *problem) fusedOnGPU(gpu *device.GPU, b variants.Buffers, variant string, canOverlap bool) error {
	launch, backwards := p.coverRuns(variant, blockThreads)
	if p.computesAmax() {
		vectors := p.input.Bytes() / vectorBytes
		find := device.Covering(kernel("amax", p.input.DType.Flag()), vectors, blockThreads, amaxVectors)
		find.Early, launch.Early = canOverlap, canOverlap
		if err := cmp.Or(clearAmax(gpu, b["amax"]), gpu.Launch(find, b["input"], b["amax"], vectors)); err != nil {
			return err
		}
	}
	return gpu.Launch(launch, b["input"], b["amax"], b["codes"], b["scales"], b["global_scale"], p.input.Elements(), backwards)
}

func (p *problem) floorOnGPU(gpu *device.GPU, b variants.Buffers, threads int64) error {
	if p.computesAmax() {
		if err := gpu.Touch(b["input"]); err != nil {
			return err
		}
	}
	launch, backwards := p.coverRuns("floor", threads)
	return gpu.Launch(launch, b["input"], b["codes"], b["scales"], p.input.Elements(), backwards)
}

// coverRuns also says how many blocks walk backwards over what the amax pass left in the cache.
// Walking back all the way would end where the next timed pass begins, and warm its cache.
func (p *problem) coverRuns(variant string, threads int64) (launch device.Launch, backwards int64) {
	launch = device.Covering(kernel(variant, string(p.scheme), p.input.DType.Flag()), p.input.Elements(), threads, runElements)
	if p.computesAmax() {
		backwards = min(launch.Grid.X, p.dev.Info().CacheBytes/(threads*runElements*p.input.DType.Size()))
	}
	return launch, backwards
}
