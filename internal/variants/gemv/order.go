package gemv

import (
	"cmp"
	"slices"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/ops/gemm"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload/front"
	"github.com/fp4bench/fp4bench/internal/workload/synth"
	"github.com/fp4bench/fp4bench/kernels"
)

// Act-order scatters each group's weights along K. They are sorted by group once, so that every kernel can take
// them, and each pass then gathers its activations into the same order.
const order, gathered = gemm.Order, gemm.Gathered

func (s shape) order() tensor.Spec { return tensor.New(order, tensor.I32, s.K) }

func (p *problem) synthesiseOrder() []uint32 {
	places, random := make([]uint32, p.K), synth.New(p.seed, order)
	for k := range places {
		places[k] = uint32(k)
	}
	slices.SortStableFunc(places, func(a, b uint32) int { return cmp.Compare(random.Bits(int64(a)), random.Bits(int64(b))) })
	return places
}

// gatherStep permutes the activations into the weights' order.
func (p *problem) gatherStep() front.Step {
	step := front.Step{Reads: []tensor.Spec{p.activations(), p.order()}, Writes: []tensor.Spec{tensor.New(gathered, p.DType, p.batch, p.K)}, Replaces: true}
	if gpu, onGPU := p.dev.(device.Launcher); onGPU {
		step.Run = device.OnGPU(gpu, gemm.Gather(kernels.At("a"), kernels.At(gathered), p.batch, p.K))
		return step
	}
	step.Run = device.OnCPU(func(host tensor.Host) {
		a, sorted, places := tensor.View[uint16](host["a"]), tensor.View[uint16](host[gathered]), tensor.View[uint32](host[order])
		for row := range p.batch {
			for k, place := range places {
				sorted[row*p.K+int64(k)] = a[row*p.K+int64(place)]
			}
		}
	})
	return step
}
