package ffn

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/workload"
)

const (
	switchVariable = "FP4BENCH_FFN_GATEUP_FUSED"

	minFusedRows, maxFusedRows = 5, 16
)

// whyNotFused is the rule of dense_ffn_gateup_fused.rs. It names the first clause that fails, or returns ""
// to fuse. The rule's other clauses cannot fail here, so they are left out: both projections are always W8A8
// in one weight buffer, the strided kernel is always built in, and the buffer is always sized for m.
func whyNotFused(s shape, switchedOn bool) string {
	switch {
	case !switchedOn:
		return "fusing is switched off; " + switchVariable + "=1 turns it on"
	case s.activation != silu:
		return "the activation is not SiLU"
	case s.m < minFusedRows || s.m > maxFusedRows:
		return fmt.Sprintf("m is outside %d..%d", minFusedRows, maxFusedRows)
	}
	return ""
}

// fusingIsOn holds for Hopper alone, unless the environment says otherwise.
func fusingIsOn(onHopper bool, lookUp func(string) (string, bool)) bool {
	value, set := lookUp(switchVariable)
	if !set {
		return onHopper
	}
	return !slices.Contains([]string{"0", "false", "off", "no"}, strings.ToLower(strings.TrimSpace(value)))
}

func dispatchPlans(p *problem) ([]workload.Plan, error) {
	refusal := whyNotFused(p.shape, fusingIsOn(p.dev.Info().KernelArch == launch.Hopper, os.LookupEnv))
	route, plansOf := "fused", fusedPlans
	if refusal != "" {
		route, plansOf = "unfused", unfusedPlans
	}
	plans, err := plansOf(p)
	for i := range plans {
		plans[i].Route, plans[i].Config = route, refusal
	}
	return plans, err
}
