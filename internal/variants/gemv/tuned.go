package gemv

import (
	"slices"

	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

// tunedLaunch is one of the two tuned kernels, shaped for a problem.
type tunedLaunch struct {
	device.Launch
	layout   packing
	moreArgs []any // after the TUNED_PARAMETERS of kernels/gemv/gemv.cu
	config   string
}

// chooseLaunch follows a rule and not a trial, because the order of the sums, and so the output's bits,
// depend on it.
func (p *problem) chooseLaunch(gpu *device.GPU) (tunedLaunch, error) {
	if tilesPerSM := tensor.CeilDiv(p.tiles(), int64(gpu.Info().Processors)); p.suitsDirect(tilesPerSM) {
		return p.direct(gpu, p.directTiles(tilesPerSM))
	}
	return p.staged(gpu), nil
}

func tunedPlans(p *problem) ([]variants.Plan, error) {
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		operands := append(variants.Reads(p.Inputs()...), variants.Writes(p.output()))
		return []variants.Plan{{Operands: operands, Run: p.sumTilesOnCPU(p.k), Check: p.checker(noMore)}}, nil
	}
	l, err := p.chooseLaunch(gpu)
	if err != nil {
		return nil, err
	}
	run := func(b variants.Buffers) error {
		a, err := p.paddedActivations(gpu, b)
		if err != nil {
			return err
		}
		args := []any{a, b["packed"], b["global_scale"], b["output"], p.batch, p.n, l.layout.steps, l.layout.tiles, 2 * p.paddedK()}
		return gpu.Launch(l.Launch, slices.Concat(args, l.layout.slabArgs(), l.moreArgs)...)
	}
	return []variants.Plan{{Config: l.config, Operands: p.tunedOperands(gpu, l.layout), Run: run, Check: p.checker(noMore)}}, nil
}

func (p *problem) tunedOperands(gpu *device.GPU, layout packing) []variants.Operand {
	repack := func(dst device.Buffer, inputs variants.Buffers) error {
		launch := device.Launch{Kernel: p.kernel("repack", layout.format), Grid: cuda.Dim{X: layout.tiles, Y: layout.slabs}, Threads: 256}
		return gpu.Launch(launch, append(p.sourceArgs(inputs, dst, layout.direct), layout.slabArgs()...)...)
	}
	operands := append(variants.Reads(p.activations()), variants.Prepared("packed", layout.bytes, repack), variants.Writes(p.output()))
	if p.weights == "nvfp4" {
		operands = append(operands, variants.Reads(p.weightTensors()[2])...)
	}
	if p.k != p.paddedK() {
		operands = append(operands, variants.Scratch("padded", 2*p.batch*p.paddedK())...)
	}
	return operands
}

// paddedK is a row's length in whole half steps, which is what the kernels read.
func (s shape) paddedK() int64 { return tensor.RoundUp(s.k, stepK/2) }

// paddedActivations costs a launch, unless the rows have that length already.
func (p *problem) paddedActivations(gpu *device.GPU, b variants.Buffers) (device.Buffer, error) {
	if p.k == p.paddedK() {
		return b["a"], nil
	}
	pad := device.Covering(device.Kernel{Module: module, Name: "pad_rows"}, p.batch*p.paddedK(), 256, 1)
	return b["padded"], gpu.Launch(pad, b["a"], b["padded"], p.batch, p.k, p.paddedK())
}
