package moe

import (
	"fmt"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	moeop "github.com/fp4bench/fp4bench/internal/ops/moe"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

// orderName is the tensor that permutes a projection's inputs under act-order, or else "".
func (s shape) orderName(w moeop.Projection) string {
	switch {
	case !s.ActOrder:
		return ""
	case w.Name == s.Down.Name:
		return moeop.GatedOrder
	}
	return moeop.InputOrder
}

// inputsOf gives the input that each row of an expert's weights belongs to.
func (p projection) inputsOf(stacks device.Buffers, expert int64) []int32 {
	if p.order == "" {
		return inOrder(p.K)
	}
	return tensor.View[int32](stacks[p.order].Bytes())[expert*p.K:][:p.K]
}

func inOrder(count int64) []int32 {
	order := make([]int32, count)
	for i := range order {
		order[i] = int32(i)
	}
	return order
}

// sendSyntheticOrders gives each expert orders of its own.
func (p *problem) sendSyntheticOrders(send workload.Sender) error {
	for _, spec := range p.Orders() {
		var all []int32
		for expert := range p.Experts {
			all = append(all, p.permutation(fmt.Sprint(spec.Name, expert), spec.Shape[1], 1)...)
		}
		if err := send(spec.Name, 0, tensor.View[byte](all)); err != nil {
			return err
		}
	}
	return nil
}
