package main

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/ops"
)

func recorded(t *testing.T) []timing {
	t.Helper()
	timings, err := readTimings("h100.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return timings
}

func isGood(s score) bool {
	if s.heldOut {
		return s.untimed <= s.cases/20 && s.near >= 0.85 && s.mean <= 0.02
	}
	near := 0.95
	if s.workload == "moe" {
		near = 0.9 // the planner does not see skewed routing
	}
	return s.untimed <= s.cases/50 && s.near >= near && s.mean <= 0.015
}

func TestTheChoicesAreNearTheFastestRecordedOnAnH100(t *testing.T) {
	scores, err := scoresOf(recorded(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range scores {
		if !isGood(s) || s.worst.regret() > 0.25 {
			t.Error(s)
		}
	}
}

func TestWrongConstantsFailThatTest(t *testing.T) {
	timings := recorded(t)
	for workload, kernel := range map[string]ops.Kernel{"gemv": ops.Wgmma, "moe": ops.GroupedWgmma, "ffn": ops.FFNWgmma} {
		k := ops.CostsOf(timings[0].Card.Facts).Kernels[kernel]
		right := *k
		k.DequantNS, k.MMANS, k.OperandNS = 1000, k.MMANS/10, k.OperandNS/10
		s, err := scoreOf(timings, workload, false)
		*k = right
		if err != nil || isGood(s) {
			t.Errorf("%v: %v", s, err)
		}
	}
}
