package suite

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	// rowOverheadBytes is a row's fixed cost: a cold sample moves more than the cache holds.
	rowOverheadBytes = 64 << 20
	// tokensPerRead is how many rows of activations share one reading of the weights.
	tokensPerRead = 16
)

// Part is one shard of a suite.
type Part struct {
	Shard    result.Shard
	Requests []bench.Request
}

// Cost estimates a request's run time, in any unit. It must not depend on the machine, or two nodes would
// disagree on the shards.
type Cost func(bench.Request) (int64, error)

// Split returns one shard of the requests. The other revision's cases are assigned along with them, so that a
// case lands in the same shard in both revisions.
func Split(requests, otherRevision []bench.Request, wanted result.Shard, costOf Cost) (Part, error) {
	costs := map[string]int64{}
	for _, request := range slices.Concat(requests, otherRevision) {
		cost, err := costOf(request)
		if err != nil {
			return Part{}, err
		}
		costs[caseName(request)] = max(costs[caseName(request)], cost)
	}
	shardOf := assign(costs, wanted.Count)
	part := Part{Shard: wanted}
	var rows, kernels []string
	for _, request := range requests {
		shard := shardOf[caseName(request)]
		if shard == wanted.Index {
			part.Requests = append(part.Requests, request)
		}
		for _, v := range request.Variants {
			rows = append(rows, fmt.Sprintf("%q %d", request.RowName(v), shard))
			if v.UserKernel != nil {
				kernels = append(kernels, fmt.Sprintf("%q %s %q", request.RowName(v), v.Source.SourceSHA256+v.Source.DefinitionSHA256, v.Source.Defines))
			}
		}
	}
	part.Shard.RowsSHA256 = hashOfSet(rows)
	if len(kernels) > 0 {
		part.Shard.KernelsSHA256 = hashOfSet(kernels)
	}
	return part, nil
}

// timingCost is the KiB that one pass of each variant and of the floor moves.
func timingCost(request bench.Request) (int64, error) {
	problem, err := request.Workload.Open(request.Case, device.NewCPU(), 0)
	if err != nil {
		return 0, err
	}
	bytes := rowOverheadBytes + problem.BytesMoved()
	if activations := problem.Activations(); len(activations) > 0 && len(activations[0].Shape) > 1 {
		weights := tensor.TotalBytes(problem.Inputs()...) - tensor.TotalBytes(activations...)
		bytes += weights * ((activations[0].Shape[0] - 1) / tokensPerRead)
	}
	return (bytes >> 10) * int64(len(request.Variants)+1), nil
}

// assign balances greedily: each case, costliest first, goes to the least loaded shard.
func assign(costs map[string]int64, count int) (shardOf map[string]int) {
	names := slices.SortedFunc(maps.Keys(costs), func(a, b string) int { return cmp.Or(cmp.Compare(costs[b], costs[a]), cmp.Compare(a, b)) })
	shardOf = map[string]int{}
	loads := make([]int64, count)
	for _, name := range names {
		lightest := slices.Index(loads, slices.Min(loads))
		loads[lightest] += costs[name]
		shardOf[name] = lightest + 1
	}
	return shardOf
}

func hashOfSet(lines []string) string {
	hash := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(lines)), "\n")))
	return hex.EncodeToString(hash[:])
}

// WithoutIdleKernels sets aside the rows of each user's kernel that can run none of the part's cases. The
// harness would refuse such a kernel, though it runs in another shard. The previews are of the whole suite.
func (p Part) WithoutIdleKernels(previews []result.Row) (requests []bench.Request, skipped []result.Row) {
	previewOf := map[string]result.Row{}
	for _, row := range previews {
		previewOf[row.Name()] = row
	}
	runs := map[string]bool{}
	for _, request := range p.Requests {
		for _, v := range request.Variants {
			runs[v.Name] = runs[v.Name] || v.UserKernel == nil || previewOf[request.RowName(v)].Status != result.Skipped
		}
	}
	for _, request := range p.Requests {
		var kept []workload.Variant
		for _, v := range request.Variants {
			if runs[v.Name] {
				kept = append(kept, v)
			} else {
				skipped = append(skipped, previewOf[request.RowName(v)])
			}
		}
		if len(kept) > 0 {
			request.Variants = kept
			requests = append(requests, request)
		}
	}
	return requests, skipped
}

// Finish marks a result file as this shard's, and puts the skipped rows back in order.
func (p Part) Finish(file *result.File, skipped []result.Row) {
	place := map[string]int{}
	for i, name := range RowNames(p.Requests...) {
		place[name] = i
	}
	file.Results = append(file.Results, skipped...)
	slices.SortStableFunc(file.Results, func(a, b result.Row) int { return cmp.Compare(place[a.Name()], place[b.Name()]) })
	file.Shard = &p.Shard
	file.SetModels(Models(p.Requests))
}
