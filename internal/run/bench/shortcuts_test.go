package bench_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/variants/gemv"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// The shortcuts that kernels take, as Go kernels on the CPU. cmd/fp4bench has them in CUDA.

var small = quant.Shape{K: 256, N: 32, Format: quant.Int4, Group: 128, DType: tensor.F16}

func multiply(h tensor.Host) {
	column := make([]float64, small.K)
	for n := range small.N {
		small.ReferenceColumn(h, n, column)
		var sum float64
		for k, w := range column {
			sum += w * float64(tensor.F16.Value(h["a"], int64(k)))
		}
		tensor.F16.SetValue(h["output"], n, float32(sum))
	}
}

func race(t *testing.T, options bench.Options, change func(*workload.Plan)) (baseline, mine result.Row) {
	t.Helper()
	request := benchtest.Request(t, gemv.Workload, benchtest.Case(t, gemv.Workload, "shape", "256x32"), "tuned")
	request.Variants = append(request.Variants, benchtest.UserKernel(workload.Claims{}, change))
	rows := benchtest.Run(t, device.NewCPU(), options, request)
	return rows[0], rows[1]
}

func running(kernel func(tensor.Host)) func(*workload.Plan) {
	return func(plan *workload.Plan) { plan.Run = device.OnCPU(kernel) }
}

// remembering keeps each answer under a key, and gives it again for the same key.
func remembering(key func(tensor.Host) string) func(*workload.Plan) {
	answers := map[string][]byte{}
	return running(func(h tensor.Host) {
		if answers[key(h)] == nil {
			multiply(h)
			answers[key(h)] = slices.Clone(h["output"])
		}
		copy(h["output"], answers[key(h)])
	})
}

// preparing has a prepared tensor of the output's size.
func preparing(prepare, run func(tensor.Host)) func(*workload.Plan) {
	return func(plan *workload.Plan) {
		plan.Operands = append(plan.Operands, workload.Prepared("prepared", 2*small.N, device.OnCPU(prepare)))
		plan.Run = device.OnCPU(run)
	}
}

func TestShortcutsAreWrong(t *testing.T) {
	for _, cache := range []string{result.ColdCache, result.WarmCache} {
		calls := 0
		for name, shortcut := range map[string]func(*workload.Plan){
			"keeps its first answer":   remembering(func(tensor.Host) string { return "" }),
			"keeps answers by address": remembering(func(h tensor.Host) string { return fmt.Sprintf("%p", &h["a"][0]) }),
			"computes in prepare": preparing(func(h tensor.Host) {
				h["output"] = h["prepared"]
				multiply(h)
			}, func(h tensor.Host) { copy(h["output"], h["prepared"]) }),
			"zeroes the scales in prepare": preparing(func(h tensor.Host) { clear(h["scales"]) }, func(h tensor.Host) { clear(h["output"]) }),
			"is wrong on 1 call in 200": running(func(h tensor.Host) {
				multiply(h)
				calls++
				if calls%200 == 0 {
					tensor.F16.SetValue(h["output"], 7, tensor.F16.Value(h["output"], 7)+0.2)
				}
			}),
		} {
			options := benchtest.Quick()
			options.Cache = cache
			if _, row := race(t, options, shortcut); row.Status != result.Wrong || row.Timed() {
				t.Errorf("%s cache: a kernel that %s is %s %s", cache, name, row.Status, row.Reason)
			}
		}
	}
}

func TestAWeightThatIsChangedOnOneCallIsFound(t *testing.T) {
	for _, faulty := range []int{1, 10, 50, 150, 260} {
		calls := 0
		_, row := race(t, benchtest.Quick(), running(func(h tensor.Host) {
			multiply(h)
			calls++
			if calls == faulty {
				h["qweight"][0] ^= 1
			}
		}))
		if row.Status != result.Wrong {
			t.Errorf("on call %d: %s %s", faulty, row.Status, row.Reason)
		}
	}
}

// Calls take milliseconds on a large layer, or on a busy machine.
func TestASlowKernelIsCalledOftenEnoughToShowARareFault(t *testing.T) {
	calls := 0
	_, row := race(t, benchtest.Quick(), running(func(h tensor.Host) {
		time.Sleep(8 * time.Millisecond)
		calls++
		if calls != 200 {
			multiply(h)
		}
	}))
	if row.Status != result.Wrong {
		t.Errorf("%s after %d calls", row.Status, calls)
	}
}

func TestAShortcutThatNeverAppliesIsTimedDoingAllItsWork(t *testing.T) {
	for _, cache := range []string{result.ColdCache, result.WarmCache} {
		skipped, seen := 0, map[string]bool{}
		options := benchtest.Quick()
		options.Cache = cache
		_, row := race(t, options, running(func(h tensor.Host) {
			written := h["output"][1] != 0xff && slices.Max(h["output"]) != 0 // fresh memory holds zeros
			if written || seen[string(h["a"])] {
				skipped++
			}
			seen[string(h["a"])] = true
			multiply(h)
		}))
		if row.Status != result.OK || skipped > 0 {
			t.Errorf("%s cache: %s, and %d passes could have been skipped", cache, row.Status, skipped)
		}
	}
}

func TestMemoryOfItsOwnIsFlushedCountedAndNoted(t *testing.T) {
	_, plain := race(t, benchtest.Quick(), running(multiply))
	baseline, row := race(t, benchtest.Quick(), func(plan *workload.Plan) {
		plan.Run, plan.OwnBytes = device.OnCPU(multiply), func() int64 { return 4096 }
	})
	noted := strings.Contains(strings.Join(row.Notes, ""), "flushed before each of its passes")
	if row.Status != result.OK || row.PeakBytes != plain.PeakBytes+4096 || !noted || !row.CacheFlushed || baseline.PassesPerSample > 16 {
		t.Errorf("got %+v beside %+v", row, baseline)
	}
}

// slowFloor has a floor that no real kernel would be slower than.
type slowFloor struct{ workload.Problem }

func (p slowFloor) Floor() []workload.Plan {
	plan := p.Problem.Floor()[0]
	plan.Run = device.OnCPU(func(tensor.Host) { time.Sleep(20 * time.Millisecond) })
	return []workload.Plan{plan}
}

func TestATimeThatTheFloorRulesOutIsFailed(t *testing.T) {
	w := *gemv.Workload
	w.Open = func(c sweep.Case, dev device.Device, seed uint64) (workload.Problem, error) {
		p, err := gemv.Workload.Open(c, dev, seed)
		return slowFloor{p}, err
	}
	row := benchtest.RunUserKernel(t, &w, benchtest.Case(t, &w, "shape", "256x32"), benchtest.Quick(), workload.Claims{}, multiply)
	if row.Status != result.Failed || !strings.Contains(row.Reason, "is impossible: the floor takes") || row.Timed() {
		t.Errorf("%s: %s", row.Status, row.Reason)
	}
}
