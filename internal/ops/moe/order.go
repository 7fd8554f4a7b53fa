package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Under act-order, row k of an expert's weights belongs to input order[expert][k]. Gate and up share InputOrder.
const (
	InputOrder = Input + "_order"
	GatedOrder = Gated + "_order"
)

// The workspaces of the two gathers, with a row for each assignment.
const gatheredInput, gatheredGated = "gathered x", "gathered gated"

// Orders lists InputOrder and GatedOrder, if the layer has act-order.
func (p Problem) Orders() []tensor.Spec {
	if !p.ActOrder {
		return nil
	}
	return []tensor.Spec{tensor.New(InputOrder, tensor.I32, p.Experts, p.Hidden), tensor.New(GatedOrder, tensor.I32, p.Experts, p.Inter)}
}

// upInput is what the first GEMM reads, and how many assignments share each row of it.
func (p planner) upInput() (_ kernels.Rows, assignmentsPerRow int32) {
	if p.ActOrder {
		return rowsOf(gatheredInput, p.Hidden), 1
	}
	return p.inputRows(), int32(p.TopK)
}

// downInput is what the down GEMM reads.
func (p planner) downInput() kernels.Rows {
	if p.ActOrder {
		return rowsOf(gatheredGated, p.Inter)
	}
	return p.downRows()
}

// gather puts each assignment's row into its expert's order.
func (p planner) gather(order string, from kernels.Rows, assignmentsPerRow, k int64, into string) (launch.Launch, ops.Workspace) {
	const maxStagedBytes = 48 << 10
	output := rowsOf(into, k)
	vectors, rowBytes := int64(output.Pitch)/runLength, int64(output.Pitch)*p.DType.Size()
	config := launch.AcrossColumns(p.Assignments(), vectors, min(tensor.RoundUp(vectors, kernels.WarpLanes), kernels.MaxGatherThreads))
	if rowBytes <= maxStagedBytes {
		config.SharedBytes = rowBytes
	}
	return launch.Launch{Kernel: kernels.MoeGather, Config: config, Params: kernels.MoeGatherParams{
		Routing: p.routing(), Orders: kernels.At(order), Input: from, Output: output, AssignmentsPerRow: int32(assignmentsPerRow), K: int32(k),
		InputIsReady: order == InputOrder && !p.quantises(), StagesRow: config.SharedBytes > 0,
	}}, ops.Workspace{Name: into, Bytes: p.Assignments() * rowBytes}
}
