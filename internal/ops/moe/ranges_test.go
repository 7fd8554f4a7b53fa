package moe

import (
	"reflect"
	"slices"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/model/activation"
	"github.com/fp4bench/fp4bench/internal/ops"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/gputest"
	"github.com/fp4bench/fp4bench/kernels"
)

func layerOf(experts, topK, hidden, inter int64, weights quant.Format, actQuant quant.ActQuant, actOrder bool) Problem {
	projection := func(name string, k, n int64) Projection {
		shape := quant.Scheme{Weights: weights, Group: 128, Activations: tensor.BF16}.Shape(k, n)
		shape.ActQuant = actQuant
		return Projection{Shape: shape, Name: name, Experts: experts}
	}
	return Problem{
		Tokens: 1 << 14, Experts: experts, TopK: topK, Hidden: hidden, Inter: inter, DType: tensor.BF16, GLU: activation.GLU{Name: "silu"}, ActOrder: actOrder,
		Gate: projection("gate", hidden, inter), Up: projection("up", hidden, inter), Down: projection("down", inter, hidden),
	}
}

// fits reports whether a launch takes all of p's tokens, and indexes the caller's tensors by no others.
func fits(p Problem, l launch.Launch) bool {
	switch params := l.Params.(type) {
	case kernels.MoeSortParams:
		return int64(params.Assignments) == p.Assignments() && int64(params.Groups) >= p.MaxGroups(p.Assignments(), int64(params.GroupRows))
	case kernels.PadRowsParams:
		return params.Batch == p.Tokens
	case kernels.ActQuantParams:
		return l.Grid.X == map[string]int64{Input: p.Tokens, Gated: p.Assignments()}[params.X.Operand]
	case kernels.MoeGatherParams:
		return l.Grid.X == p.Assignments()
	case kernels.MoeSumParams:
		return l.Grid.X == p.Tokens
	case kernels.MoeDownSumParams:
		return l.Grid.Y == p.Tokens
	case kernels.MoePairsParams:
		groups := int64(params.Problem.Order.Run)
		if !params.Problem.Order.AcrossGroups {
			groups = l.Grid.X / groups
		}
		if params.Problem.Table == kernels.Null {
			return groups == p.Assignments()
		}
		return params.EarlyBlocks == 0 || params.MostAreChosen || groups <= p.Assignments()
	case kernels.MoeWgmmaParams, kernels.Gemm8GroupedParams: // they find their rows through the table alone
		return true
	}
	return false
}

func checkRange(t *testing.T, gpu launch.GPU, p Problem, r ops.Range) {
	t.Helper()
	if !reflect.DeepEqual(r.WithRows(r.Most), p.withTokens(r.Most).Plan(gpu).Launches) {
		t.Fatalf("%d tokens have another plan than the benchmark's", r.Most)
	}
	for tokens := r.Fewest; tokens <= r.Most; tokens++ {
		launches := r.WithRows(tokens)
		if i := slices.IndexFunc(launches, func(l launch.Launch) bool { return !fits(p.withTokens(tokens), l) }); i >= 0 {
			t.Fatalf("%d tokens in the plan for %d give %+v", tokens, r.Most, launches[i])
		}
	}
}

func TestARangeServesEachCountOfTokensAndTouchesNoOthers(t *testing.T) {
	gpu := gputest.H100
	for _, p := range []Problem{
		layerOf(128, 8, 2048, 768, quant.Int4, quant.ActNone, false),
		layerOf(512, 1, 256, 128, quant.NVFP4, quant.ActNVFP4, false),
		layerOf(4, 3, 77, 19, quant.Int4, quant.ActNone, true),
		layerOf(32, 4, 1024, 512, quant.FP8, quant.ActFP8Block, false),
		layerOf(32, 2, 1024, 512, quant.MXFP4, quant.ActFP8Token, false),
	} {
		ranges, next := p.Ranges(gpu), int64(1)
		for _, r := range ranges {
			if r.Fewest != next || r.Most < r.Fewest || r.Most <= 64 && r.Most != r.Fewest {
				t.Fatalf("after %d come %d to %d", next-1, r.Fewest, r.Most)
			}
			next = r.Most + 1
			checkRange(t, gpu, p, r)
		}
		if next != p.Tokens+1 || len(ranges) > 250+int(p.Experts/p.TopK) {
			t.Errorf("%d ranges end at %d", len(ranges), next-1)
		}
	}
}
