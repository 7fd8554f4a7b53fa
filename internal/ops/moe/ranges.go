package moe

import (
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/kernels"
)

// Ranges plans every count of tokens up to Tokens. Fewer tokens leave more of the table's groups empty, as ids that are no
// expert's do, so the GEMMs and the workspaces' layouts stay as they are.
func (p Problem) Ranges(gpu launch.GPU) []ops.Range { return ops.Ranges(gpu, p.Tokens, p.withTokens) }

func (p Problem) withTokens(tokens int64) Problem {
	p.Tokens = tokens
	return p
}

// FewestRows implements ops.Resizer.
func (p Problem) FewestRows(_ launch.GPU, l launch.Launch) int64 {
	switch params := l.Params.(type) {
	case kernels.MoePairsParams:
		if params.Problem.Table == kernels.Null {
			return p.Tokens
		}
		if params.EarlyBlocks > 0 && !params.MostAreChosen { // guess_expert reads an id for each group
			groups := l.Grid.X / tensor.CeilDiv(int64(params.Pairs*params.KSplits), l.Block.X/kernels.WarpLanes)
			return tensor.CeilDiv(groups, p.TopK)
		}
		return 1
	case kernels.MoeWgmmaParams, kernels.Gemm8GroupedParams, kernels.MoeSortParams, kernels.MoeSumParams, kernels.MoeGatherParams,
		kernels.PadRowsParams, kernels.ActQuantParams:
		return 1
	}
	return p.Tokens
}

// Resized implements ops.Resizer.
func (p Problem) Resized(l launch.Launch, tokens int64) launch.Launch {
	switch params := l.Params.(type) {
	case kernels.MoeSortParams:
		params.Assignments = int32(tokens * p.TopK)
		l.Params = params
	case kernels.PadRowsParams:
		params.Batch = tokens
		l.Params = params
	case kernels.MoeSumParams, kernels.MoeGatherParams, kernels.ActQuantParams: // blockIdx.x is a token or an assignment
		l.Grid.X = l.Grid.X / p.Tokens * tokens
	}
	return l
}
