package gemv

import (
	"maps"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/swizzle"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/front"
	"github.com/fp4bench/fp4bench/kernels"
)

// isBlockScales holds for the one-byte scales of NVFP4 and the MX formats, which a kernel can ask for swizzled.
func isBlockScales(scales tensor.Spec) bool { return scales.DType == tensor.U8 }

func swizzledSpec(scales tensor.Spec) tensor.Spec {
	return quant.ScaleTilesOf(scales).Spec(scales.Name)
}

func (s shape) weightScales() tensor.Spec { return s.Tensors()[1] }

// swizzler copies row-major scales to the operand named to.
func (p *problem) swizzler(to string, from tensor.Spec) func(device.Buffers) error {
	tiles := quant.ScaleTilesOf(from)
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		return device.OnGPU(gpu, swizzle.Scales(tiles, kernels.At(to), kernels.At(from.Name)))
	}
	return device.OnCPU(func(host tensor.Host) { tiles.Swizzle(host[to], host[from.Name]) })
}

// swizzledCodesStep is codesStep, and then a copy of its scales into a_scales.
func (p *problem) swizzledCodesStep() front.Step {
	scales, step := swizzledSpec(p.activationScales()), p.codesStep("row-major a_scales")
	quantise, copyScales := step.Run, p.swizzler(scales.Name, step.Writes[1])
	step.Writes, step.Run = append(step.Writes, scales), func(b device.Buffers) error {
		if err := quantise(b); err != nil {
			return err
		}
		return copyScales(b)
	}
	return step
}

// withSwizzledWeights gives a user's plan the weights' scales swizzled, in its passes and in its own preparation.
func (p *problem) withSwizzledWeights(plan workload.Plan) workload.Plan {
	const source = "swizzled scales"
	scales, write := swizzledSpec(p.weightScales()), p.swizzler(source, p.weightScales())
	lend := func(inputs device.Buffers, room device.Buffer, use func(device.Buffers) error) error {
		inputs = maps.Clone(inputs)
		inputs[source] = room
		if err := p.dev.Do(func() error { return write(inputs) }); err != nil {
			return err
		}
		inputs[scales.Name] = room
		return p.dev.Do(func() error { return use(inputs) })
	}
	if prepare, own := plan.Prepare, "lent "+source+plan.Config; prepare != nil {
		plan.Prepare = func(inputs device.Buffers, alloc func(string, int64) (device.Buffer, error)) (operands []workload.Operand, _ error) {
			room, err := alloc(own, scales.Bytes()) // it lasts, as what Python prepares may refer to it
			if err != nil {
				return nil, err
			}
			err = lend(inputs, room, func(inputs device.Buffers) (err error) {
				operands, err = prepare(inputs, alloc)
				return err
			})
			return operands, err
		}
	}
	return front.ChangeOperands(plan, func(operands []workload.Operand) []workload.Operand {
		operands = slices.Clone(operands)
		for i, o := range operands {
			switch {
			case o.Name == scales.Name:
				operands[i].Source, operands[i].Prepare = source, write
			case o.Prepare != nil:
				operands[i].Prepare = func(inputs device.Buffers) error {
					return device.WithScratch(p.dev, scales.Bytes(), func(room device.Buffer) error { return lend(inputs, room, o.Prepare) })
				}
			}
		}
		return operands
	})
}
