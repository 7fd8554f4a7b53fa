package main

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/ops"
)

func recorded(t *testing.T, gpu string) []timing {
	t.Helper()
	timings, err := readTimings(gpu + ".jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return timings
}

// heldOutMeans bounds the mean regret on each GPU. The H200's table is fitted to half as many cases.
var heldOutMeans = map[string]float64{"h100": 0.02, "h200": 0.025}

func isGood(s score, gpu string) bool {
	if s.heldOut {
		return s.untimed <= s.cases/20 && s.near >= 0.85 && s.mean <= heldOutMeans[gpu]
	}
	near := 0.95
	if s.workload == "moe" {
		near = 0.9 // the planner does not see skewed routing
	}
	return s.untimed <= s.cases/50 && s.near >= near && s.mean <= 0.015
}

func TestTheChoicesAreNearTheFastestRecorded(t *testing.T) {
	for gpu := range heldOutMeans {
		scores, err := scoresOf(recorded(t, gpu))
		if err != nil {
			t.Fatal(err)
		}
		for _, s := range scores {
			if !isGood(s, gpu) || s.worst.regret() > 0.25 {
				t.Error(gpu, s)
			}
		}
	}
}

func TestEachGPUHasItsOwnTable(t *testing.T) {
	h100, h200 := recorded(t, "h100")[0].Card.Facts, recorded(t, "h200")[0].Card.Facts
	if slow, fast := ops.CostsOf(h100).DRAMRate, ops.CostsOf(h200).DRAMRate; fast < 1.3*slow {
		t.Errorf("the H200's DRAM rate is %v, and the H100's %v", fast, slow)
	}
	ada := h200
	ada.Capability = 890
	if ops.CostsOf(ada) != ops.CostsOf(h100) {
		t.Error("a large L2 alone chose the H200's table")
	}
}

func TestWrongConstantsFailThatTest(t *testing.T) {
	timings := recorded(t, "h100")
	for workload, kernel := range map[string]ops.Kernel{"gemv": ops.Wgmma, "moe": ops.GroupedWgmma, "ffn": ops.FFNWgmma} {
		k := ops.CostsOf(timings[0].Card.Facts).Kernels[kernel]
		right := *k
		k.DequantNS, k.MMANS, k.OperandNS = 1000, k.MMANS/10, k.OperandNS/10
		s, err := scoreOf(timings, workload, false)
		*k = right
		if err != nil || isGood(s, "h100") {
			t.Errorf("%v: %v", s, err)
		}
	}
}

func TestAFileTakesOnlyItsOwnGPU(t *testing.T) {
	for own, other := range map[string]string{"h100": "h200", "h200": "h100"} {
		for _, each := range recorded(t, own) {
			if each.Card.mustBe(own) != nil || each.Card.mustBe(other) == nil {
				t.Fatalf("%s.jsonl has timings of an %s", own, each.Card.Name)
			}
		}
	}
}
