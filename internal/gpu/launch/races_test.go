package launch_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/registry"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
	"github.com/fp4bench/fp4bench/kernels"
)

// racecheck is too slow for all of verify. It runs only those plans of the edge cases that use shared memory in a new way.

// longK is more K tiles than a pipeline has stages, so that stages are reused.
const longK = (kernels.MaxPipelineDepth + 1) * kernels.TileK

// mostLaunches leaves out plans with a launch for each of very many experts. Each takes racecheck about 10 ms.
const mostLaunches = 1000

var (
	sizeArguments = regexp.MustCompile(`\b\d+\b`)
	dtypeNames    = regexp.MustCompile(`\b(bf16|f16)\b`)
)

func familyOf(l launch.Launch) string {
	family, _, _ := strings.Cut(string(l.Kernel), "<")
	return family
}

func usesSharedMemory(facts launch.GPU, l launch.Launch) bool {
	return l.SharedBytes+facts.Resources(l.Kernel).StaticSharedBytes > 0
}

// traitsOf names what may change how a launch's threads synchronise: its types, its tile, its block and cluster, and its switches.
func traitsOf(l launch.Launch, hasLongK bool) []string {
	family := familyOf(l)
	traits := []string{
		dtypeNames.ReplaceAllString(sizeArguments.ReplaceAllString(string(l.Kernel), ""), ""),
		fmt.Sprint(family, sizeArguments.FindAllString(string(l.Kernel), -1)),
		fmt.Sprint(family, " threads ", l.Block.Count()),
		fmt.Sprint(family, " cluster ", l.Cluster.Count() > 1, " long ", hasLongK),
	}
	return append(traits, switchesOf(fmt.Sprint(family, hasLongK), reflect.ValueOf(l.Params))...)
}

// switchesOf says of each field whether it is off, one or more.
func switchesOf(name string, v reflect.Value) (traits []string) {
	switch {
	case v.CanInt():
		return []string{fmt.Sprint(name, min(v.Int(), 2))}
	case v.Kind() != reflect.Struct, v.Type() == reflect.TypeFor[kernels.Pointer](), v.Type() == reflect.TypeFor[kernels.TensorMap]():
		return []string{fmt.Sprint(name, v.IsZero())}
	}
	for i := range v.NumField() {
		traits = append(traits, switchesOf(name+"."+v.Type().Field(i).Name, v.Field(i))...)
	}
	return traits
}

func kFlagOf(c sweep.Case) string {
	if c.Text("hidden") != "" {
		return "hidden"
	}
	return "k"
}

func hasLongK(c sweep.Case) bool { return c.Text(kFlagOf(c)) != "" && c.Int(kFlagOf(c)) >= longK }

// raceCases has the edge cases, and those of every tiling again with a long K. The smallest come first.
func raceCases(t *testing.T, facts launch.GPU, w *workload.Workload) []sweep.Case {
	cases := w.EdgeCases(false)
	for _, c := range cases {
		if slices.Contains(c.Params, workload.EveryTiling) && c.Text(kFlagOf(c)) != "" && !hasLongK(c) {
			cases = append(cases, c.With(kFlagOf(c), longK))
		}
	}
	bytes := map[string]int64{}
	for _, c := range cases {
		problem, err := w.Open(c, &fakeGPU{facts: facts}, 0)
		benchtest.Must(t, err)
		bytes[c.String()] = problem.BytesMoved()
	}
	slices.SortStableFunc(cases, func(a, b sweep.Case) int { return cmp.Compare(bytes[a.String()], bytes[b.String()]) })
	return cases
}

// onlyPlan is a variant of that one plan.
func onlyPlan(v workload.Variant, i int) workload.Variant {
	plansOf := v.Plans
	v.Name = fmt.Sprint(v.Name, " ", i)
	v.Plans = func(p workload.Problem, c sweep.Case, dev result.Device) ([]workload.Plan, error) {
		plans, err := plansOf(p, c, dev)
		if err != nil {
			return nil, err
		}
		return plans[i : i+1], nil
	}
	return v
}

// distinctPlans also gives the kernel families that they launch.
func distinctPlans(t *testing.T, facts launch.GPU, w *workload.Workload) (requests []bench.Request, families []string) {
	seen := map[string]bool{}
	for _, c := range raceCases(t, facts, w) {
		gpu, request := &fakeGPU{facts: facts}, bench.Request{Workload: w, Case: c}
		problem, err := w.Open(c, gpu, 0)
		benchtest.Must(t, err)
		for _, variant := range w.Variants {
			plans, err := variant.Plans(problem, c, gpu.Info())
			if _, skipped := errors.AsType[workload.Unsupported](err); skipped {
				continue
			}
			benchtest.Must(t, err)
			for i, plan := range plans {
				known := len(seen)
				gpu.launches = nil
				if benchtest.Must(t, walkPlan(problem, plan)); len(gpu.launches) > mostLaunches {
					continue
				}
				for _, l := range slices.DeleteFunc(gpu.launches, func(l launch.Launch) bool { return !usesSharedMemory(facts, l) }) {
					families = append(families, familyOf(l))
					for _, trait := range traitsOf(l, hasLongK(c)) {
						seen[trait] = true
					}
				}
				if len(seen) > known {
					request.Variants = append(request.Variants, onlyPlan(variant, i))
				}
			}
		}
		if request.Variants != nil {
			requests = append(requests, request)
		}
	}
	return requests, families
}

// checkRacecheckReaches takes the launches of a walk.
func checkRacecheckReaches(t *testing.T, facts launch.GPU, launches []launch.Launch) {
	reached := []string{"arithmetic", "reference_product", "reference_experts", "reference_loss"} // by TestRacecheckHarness
	for _, w := range registry.Workloads {
		_, families := distinctPlans(t, facts, w)
		reached = append(reached, families...)
	}
	for _, l := range launches {
		if family := familyOf(l); usesSharedMemory(facts, l) && !slices.Contains(reached, family) {
			t.Errorf("no edge case launches %s, so racecheck does not see it", family)
			reached = append(reached, family)
		}
	}
}

var onePass = bench.Options{Settings: result.Settings{Profile: true}}

// FP4BENCH_TEST_SHARD=i/n keeps every nth case, starting with the ith.
func TestRacecheckPlans(t *testing.T) {
	var shard, shards int
	_, err := fmt.Sscanf(cmp.Or(os.Getenv("FP4BENCH_TEST_SHARD"), "1/1"), "%d/%d", &shard, &shards)
	benchtest.Must(t, err)
	for _, w := range registry.Workloads {
		t.Run(w.Name, func(t *testing.T) {
			gpu := benchtest.GPU(t)
			requests, _ := distinctPlans(t, gpu.Facts(), w)
			for i := shard - 1; i < len(requests); i += shards {
				request := requests[i]
				t.Logf("%d of %d: %d plans of %s", i+1, len(requests), len(request.Variants), request.Case)
				for _, row := range benchtest.Run(t, gpu, onePass, request) {
					if row.Status != result.OK {
						t.Errorf("%s: %s is %s: %s", row.Case, row.Variant, row.Status, row.Reason)
					}
				}
			}
		})
	}
}

// The references are too slow to racecheck beside every plan.
func TestRacecheckHarness(t *testing.T) {
	gpu := benchtest.GPU(t)
	for name, flags := range map[string][]string{
		"gemv": {"shape", "300x70", "batch", "70"},
		"moe":  {"experts", "2", "top-k", "1", "hidden", "160", "inter", "96", "tokens", "20"},
	} {
		w, err := registry.Find(name)
		benchtest.Must(t, err)
		if row := benchtest.Run(t, gpu, onePass, benchtest.Request(t, w, benchtest.Case(t, w, flags...), "tuned"))[0]; row.Status != result.OK {
			t.Errorf("%s is %s: %s", row.Name(), row.Status, row.Reason)
		}
	}
	benchtest.Must(t, walkAccuracy(t, gpu))

	short, _ := launch.ComputeBound(gpu.Facts(), kernels.At("values"), tensor.F16)
	short.Grid.X, short.Params = 1, kernels.ArithmeticParams{Values: kernels.At("values"), Rounds: 2}
	benchtest.Must(t, device.WithScratch(gpu, launch.ArithmeticBytes, func(values device.Buffer) error {
		return errors.Join(gpu.Set(values, 0), gpu.Launch(device.Buffers{"values": values}, short))
	}))
}
