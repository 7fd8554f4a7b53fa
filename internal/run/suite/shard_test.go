package suite

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// mine marks a variant as a user's kernel. Splitting calls none of its methods.
type mine struct{ workload.UserKernel }

func entry(workload string, flags map[string]string, names ...string) Entry {
	return Entry{Workload: must(registry.Find(workload)), Flags: flags, Variants: names}
}

func mixedSuite() []bench.Request {
	return must(Requests(append(Default(registry.Workloads, false),
		entry("gemv", map[string]string{"shape": "4096x4096,8192x28672", "batch": "1,16,256", "weights": "int4,nvfp4"}),
		entry("cast", map[string]string{"size": "1k,2^20,2^26,2^30"}, "tuned"),
	), false))
}

// shardsOf gives each case's shard, and fails the test unless the parts hold each row once.
func shardsOf(t *testing.T, requests, other []bench.Request, count int) (shardOf map[string]int, hash string) {
	t.Helper()
	shardOf = map[string]int{}
	var rows []string
	for index := 1; index <= count; index++ {
		part := must(Split(requests, other, result.Shard{Index: index, Count: count}, timingCost))
		if index > 1 && part.Shard.RowsSHA256 != hash {
			t.Errorf("shard %s has a hash of its own", part.Shard)
		}
		hash, rows = part.Shard.RowsSHA256, append(rows, RowNames(part.Requests...)...)
		for _, request := range part.Requests {
			shardOf[caseName(request)] = index
		}
	}
	if want := RowNames(requests...); !slices.Equal(slices.Sorted(slices.Values(rows)), slices.Sorted(slices.Values(want))) {
		t.Errorf("%d shards hold %d rows in place of these %d", count, len(rows), len(want))
	}
	return shardOf, hash
}

func TestShardsCoverTheSuiteEvenlyInAnyOrder(t *testing.T) {
	requests, shuffled := mixedSuite(), mixedSuite()
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	for _, count := range []int{1, 2, 3, 7, len(requests) + 2} {
		shardOf, hash := shardsOf(t, requests, nil, count)
		if _, again := shardsOf(t, shuffled, nil, count); again != hash {
			t.Errorf("the order of the cases changes a split into %d", count)
		}
		loads, lightestCase := make([]int64, count), map[int]int64{}
		for _, request := range requests {
			shard, cost := shardOf[caseName(request)]-1, must(timingCost(request))
			if loads[shard] == 0 || cost < lightestCase[shard] {
				lightestCase[shard] = cost
			}
			loads[shard] += cost
		}
		for shard, load := range loads {
			if load-lightestCase[shard] > slices.Min(loads) {
				t.Errorf("moving a case from shard %d would even out %v", shard+1, loads)
			}
		}
	}
}

func TestCostGrowsWithBytesRowsAndBatch(t *testing.T) {
	cost := func(shape, batch string, names ...string) int64 {
		return must(timingCost(must(entry("gemv", map[string]string{"shape": shape, "batch": batch}, names...).Requests(false))[0]))
	}
	plain := cost("8192x8192", "1", "tuned")
	for name, larger := range map[string]int64{
		"shape": cost("8192x28672", "1", "tuned"), "batch": cost("8192x8192", "256", "tuned"), "rows": cost("8192x8192", "1", "tuned", "atomic"),
	} {
		if larger < plain*14/10 {
			t.Errorf("more %s costs %d, against %d", name, larger, plain)
		}
	}
}

func TestACaseHasOneShardInBothRevisions(t *testing.T) {
	base, next := mixedSuite()[1:], mixedSuite()[:20]
	next[5].Variants = next[5].Variants[:1]
	before, _ := shardsOf(t, base, next, 4)
	after, _ := shardsOf(t, next, base, 4)
	for name, shard := range after {
		if before[name] != 0 && before[name] != shard {
			t.Errorf("%s moves from shard %d to %d", name, before[name], shard)
		}
	}
	_, alone := shardsOf(t, base, nil, 4)
	if _, twinned := shardsOf(t, base, base, 4); twinned != alone {
		t.Error("a revision with the same cases changes the split")
	}
}

func TestAKernelThatRunsOnlyInAnotherShardIsSkippedHere(t *testing.T) {
	requests := must(entry("cast", map[string]string{"size": "1,2"}, "tuned").Requests(true))
	var previews []result.Row
	for i, request := range requests {
		requests[i].Variants = append([]workload.Variant{{Name: "mine", UserKernel: mine{}}}, request.Variants...)
		for _, v := range requests[i].Variants {
			previews = append(previews, result.Row{Workload: "cast", Case: request.Case.String(), Variant: v.Name, Status: result.OK})
		}
	}
	previews[0].Status = result.Skipped
	if kept, skipped := (Part{Requests: requests}).WithoutIdleKernels(previews); len(RowNames(kept...)) != 4 || len(skipped) != 0 {
		t.Errorf("a kernel that runs a case here lost %v", skipped)
	}
	part := must(Split(requests, nil, result.Shard{Index: 1, Count: 2}, timingCost))
	kept, skipped := part.WithoutIdleKernels(previews)
	if got := strings.Join(RowNames(kept...), " "); got != "cast/size=1/dtype=bf16/tuned" {
		t.Errorf("%s would run", got)
	}
	file := &result.File{Results: []result.Row{previews[1]}}
	part.Finish(file, skipped)
	if len(file.Results) != 2 || file.Results[0].Status != result.Skipped || file.Shard.KernelsSHA256 == "" {
		t.Errorf("the file is %+v", file)
	}
	requests[1].Variants[0].Source.SourceSHA256 = "edited"
	if must(Split(requests, nil, result.Shard{Index: 1, Count: 2}, timingCost)).Shard.KernelsSHA256 == part.Shard.KernelsSHA256 {
		t.Error("an edit to a kernel keeps the hash")
	}
}
