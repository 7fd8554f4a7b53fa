package ffn

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fp4bench/fp4bench/internal/variants"
)

const (
	leverVariable = "FP4BENCH_FFN_GATEUP_FUSED"

	bandFirst, bandLast = 5, 16
)

// layer is what the published rule looks at.
type layer struct {
	m, inter             int64
	lever, silu          bool
	gateW8A8, upW8A8     bool
	fusedWeightInstalled bool
	stridedKernelLoaded  bool
	bufferBytes          int64
}

// whyNotFused is the published rule. It names the first clause that fails, or returns "" to fuse.
func whyNotFused(l layer) string {
	switch {
	case !l.lever:
		return "the lever is off; " + leverVariable + "=1 turns it on"
	case !l.silu:
		return "the activation is not SiLU"
	case !l.gateW8A8 || !l.upW8A8:
		return "gate and up are not both W8A8"
	case !l.fusedWeightInstalled:
		return "there is no fused weight"
	case !l.stridedKernelLoaded:
		return "the strided kernel is not loaded"
	case l.m < bandFirst || l.m > bandLast:
		return fmt.Sprintf("m is outside %d..%d", bandFirst, bandLast)
	case l.bufferBytes < fusedBytes(l.m, l.inter):
		return "the buffer is too small"
	}
	return ""
}

// lever is on for Hopper alone, unless the environment says otherwise.
func lever(onHopper bool, lookUp func(string) (string, bool)) bool {
	value, set := lookUp(leverVariable)
	if !set {
		return onHopper
	}
	return !slices.Contains([]string{"0", "false", "off", "no"}, strings.ToLower(strings.TrimSpace(value)))
}

func dispatchPlans(p *problem) ([]variants.Plan, error) {
	// This workload's layer is always W8A8 with one weight buffer, and its arena is sized for the band.
	refusal := whyNotFused(layer{
		m: p.m, inter: p.inter, lever: lever(p.dev.Info().KernelArch == variants.Hopper, os.LookupEnv), silu: !p.gelu,
		gateW8A8: true, upW8A8: true, fusedWeightInstalled: true, stridedKernelLoaded: true,
		bufferBytes: fusedBytes(bandLast, p.inter),
	})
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
