package gemv

import (
	"github.com/fp4bench/fp4bench/internal/cuda"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/variants"
)

func tunedPlans(p *problem) ([]variants.Plan, error) {
	gpu, onGPU := p.dev.(*device.GPU)
	if !onGPU {
		operands := append(variants.Reads(p.Inputs()...), variants.Writes(p.output()))
		return []variants.Plan{{Operands: operands, Run: p.sumTilesOnCPU(p.k), Check: p.checker(noMore)}}, nil
	}
	s := p.chooseSplit(gpu.Info(), gpu.SharedBytesEach)
	launch := device.Launch{
		Kernel:      p.kernel("tuned", s.format, s.octets),
		Grid:        cuda.Dim{X: s.blocks, Y: tensor.CeilDiv(p.batch, 8*s.octets)},
		Threads:     32 * (s.producers + s.consumers),
		SharedBytes: int(s.sharedBytes),
	}
	var stagger int64
	if s.staggered {
		stagger = s.slabs << 16 / s.blocks
	}
	run := func(b variants.Buffers) error {
		a, err := p.wholeSteps(gpu, b)
		if err != nil {
			return err
		}
		return gpu.Launch(launch, append([]any{
			a, b["packed"], b["global_scale"], b["output"], p.batch, p.n, s.steps, s.tiles,
			s.tiles / s.blocks, s.tiles % s.blocks, s.stageBytes, s.depth, s.producers, stagger,
		}, s.slabArgs()...)...)
	}
	return []variants.Plan{{Config: s.String(), Operands: p.tunedOperands(gpu, s.packing), Run: run, Check: p.checker(noMore)}}, nil
}

func (p *problem) tunedOperands(gpu *device.GPU, layout packing) []variants.Operand {
	repack := func(dst device.Buffer, inputs variants.Buffers) error {
		launch := device.Launch{Kernel: p.kernel("repack", layout.format), Grid: cuda.Dim{X: layout.tiles, Y: layout.slabs}, Threads: 256}
		return gpu.Launch(launch, append(p.sourceArgs(inputs, dst), layout.slabArgs()...)...)
	}
	operands := append(variants.Reads(p.activations()), variants.Prepared("packed", layout.bytes(), repack), variants.Writes(p.output()))
	if p.weights == "nvfp4" {
		operands = append(operands, variants.Reads(p.weightTensors()[2])...)
	}
	if p.k%stepK != 0 {
		operands = append(operands, variants.Scratch("padded", p.batch*layout.steps*stepBytes)...)
	}
	return operands
}

// wholeSteps returns activations whose rows are whole steps. Any other K costs a launch to pad them.
func (p *problem) wholeSteps(gpu *device.GPU, b variants.Buffers) (device.Buffer, error) {
	if p.k%stepK == 0 {
		return b["a"], nil
	}
	paddedK := tensor.RoundUp(p.k, stepK)
	pad := device.Covering(device.Kernel{Module: module, Name: "pad_rows"}, p.batch*paddedK, 256, 1)
	return b["padded"], gpu.Launch(pad, b["a"], b["padded"], p.batch, p.k, paddedK)
}
