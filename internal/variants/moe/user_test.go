package moe

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/hard"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

func withData(c sweep.Case, data string) sweep.Case {
	return sweep.NewCase(append(slices.Clip(c.Params), sweep.P("data", data))...)
}

// altering is a kernel that changes copies of its inputs first.
func altering(s shape, alter func(tensor.Host)) func(tensor.Host) {
	return func(h tensor.Host) {
		own := tensor.Host{}
		for name, data := range h {
			own[name] = slices.Clone(data)
		}
		own[output] = h[output]
		alter(own)
		roundingEverywhere(s, 1, false)(own)
	}
}

func TestShortcutsOnRoutingAreWrongBeforeTiming(t *testing.T) {
	for _, tokens := range []string{"1", "6"} {
		c, mostExperts := benchtest.Case(t, Workload, "tokens", tokens, "experts", "16", "top-k", "2", "hidden", "64", "inter", "32"), 0
		faults := map[string]func(tensor.Host){
			"skips light experts": func(h tensor.Host) {
				for i, share := range tensor.View[float32](h[expertWeights]) {
					if share < 0.01 {
						tensor.View[float32](h[expertWeights])[i] = 0
					}
				}
			},
			"normalises": func(h tensor.Host) {
				for pair := range slices.Chunk(tensor.View[float32](h[expertWeights]), 2) {
					pair[0], pair[1] = pair[0]/(pair[0]+pair[1]), pair[1]/(pair[0]+pair[1])
				}
			},
		}
		if tokens != "1" {
			faults["runs as many experts as at first"] = func(h tensor.Host) {
				loads := byExpert(tensor.View[int32](h[expertIDs]))
				mostExperts = cmp.Or(mostExperts, len(loads))
				for _, l := range loads[min(mostExperts, len(loads)):] {
					tensor.View[float32](h[expertWeights])[l.assignments[0]] = 0
				}
			}
		}
		for name, fault := range faults {
			row := benchtest.RunUserKernel(t, Workload, c, benchtest.Quick(), workload.Claims{}, altering(shapeOf(c), fault))
			if row.Status != result.Wrong || row.Timed() || !strings.Contains(row.Reason, realRouting) {
				t.Errorf("one that %s is %s on %s tokens: %s", name, row.Status, tokens, row.Reason)
			}
		}
	}
}

func TestFlushingSubnormalScalesIsWrong(t *testing.T) {
	c := withData(benchtest.Case(t, Workload, "experts", "2", "hidden", "64", "inter", "32", "weights", "nvfp4"), hard.SubnormalScales)
	flush := func(h tensor.Host) {
		for i, code := range h["up_scales"] {
			if code < 8 {
				h["up_scales"][i] = 0
			}
		}
	}
	if row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{}, altering(shapeOf(c), flush)); row.Status != result.Wrong {
		t.Errorf("it is %s", row.Status)
	}
}

func TestRightKernelsRaiseNoFalseVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	size := func(limit, step int) string { return fmt.Sprint(step * (1 + random.IntN(limit)>>random.IntN(3))) }
	for run := range 48 {
		c := benchtest.Case(t, Workload, "tokens", size(5, 1), "experts", "4", "top-k", size(4, 1), "hidden", size(6, 32), "inter", size(4, 32),
			"dtype", dtypes[run%2], "weights", formats[random.IntN(len(formats))])
		if kinds := hard.KindsOf(shapeOf(c).DType); run%3 == 0 {
			c = withData(c, kinds[random.IntN(len(kinds))])
		}
		var claims workload.Claims
		if run/2%2 == 1 {
			claims.Precision = []string{result.SixteenBitSums}
		}
		options := bench.Options{Verify: true, Settings: result.Settings{Seed: uint64(run)}}
		if row := benchtest.RunUserKernel(t, Workload, c, options, claims, roundingEverywhere(shapeOf(c), 1, claims.Precision != nil)); row.Status != result.OK {
			t.Errorf("%s with %+v is %s: %s", c, claims, row.Status, row.Reason)
		}
	}
}
