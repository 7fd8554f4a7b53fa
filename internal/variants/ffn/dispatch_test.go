package ffn

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/bench"
	"github.com/fp4bench/fp4bench/internal/benchtest"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
)

func TestEachClauseOfTheRule(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*layer)
		reason string
	}{
		"all hold":        {func(*layer) {}, ""},
		"m = 5":           {func(l *layer) { l.m = 5 }, ""},
		"m = 16":          {func(l *layer) { l.m = 16 }, ""},
		"m = 4":           {func(l *layer) { l.m = 4 }, "outside 5..16"},
		"m = 17":          {func(l *layer) { l.m = 17 }, "outside 5..16"},
		"lever":           {func(l *layer) { l.lever = false }, "lever is off"},
		"activation":      {func(l *layer) { l.silu = false }, "not SiLU"},
		"gate":            {func(l *layer) { l.gateW8A8 = false }, "W8A8"},
		"up":              {func(l *layer) { l.upW8A8 = false }, "W8A8"},
		"weight":          {func(l *layer) { l.fusedWeightInstalled = false }, "no fused weight"},
		"kernel":          {func(l *layer) { l.stridedKernelLoaded = false }, "not loaded"},
		"a byte too few":  {func(l *layer) { l.bufferBytes-- }, "too small"},
		"no padding rows": {func(l *layer) { l.bufferBytes /= 2 }, "too small"},
	} {
		l := layer{
			m: 8, inter: 128, lever: true, silu: true, gateW8A8: true, upW8A8: true,
			fusedWeightInstalled: true, stridedKernelLoaded: true, bufferBytes: 16 * 256 * 2,
		}
		test.change(&l)
		if got := whyNotFused(l); !strings.Contains(got, test.reason) || (got == "") != (test.reason == "") {
			t.Errorf("%s: got %q, want %q", name, got, test.reason)
		}
	}
}

func TestTheLeverFollowsTheGPUUnlessItIsSet(t *testing.T) {
	for _, onHopper := range []bool{false, true} {
		if lever(onHopper, func(string) (string, bool) { return "", false }) != onHopper {
			t.Errorf("unset, with Hopper %v", onHopper)
		}
		for value, want := range map[string]bool{"0": false, "false": false, "OFF": false, " no ": false, "1": true, "yes": true, "": true} {
			if lever(onHopper, func(string) (string, bool) { return value, true }) != want {
				t.Errorf("%q, with Hopper %v", value, onHopper)
			}
		}
	}
}

func TestDispatchSaysWhichArmRan(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, test := range []struct{ lever, m, activation, route string }{
			{"1", "8", silu, "fused"}, {"1", "4", silu, "unfused"}, {"1", "8", gelu, "unfused"}, {"off", "8", silu, "unfused"},
		} {
			t.Setenv(leverVariable, test.lever)
			c := benchtest.Case(t, Workload, "m", test.m, "hidden", "128", "inter", "128", "activation", test.activation)
			row := benchtest.Run(t, dev, bench.Options{Verify: true}, benchtest.Request(t, Workload, c, "dispatch"))[0]
			if row.Status != result.OK || row.Route != test.route {
				t.Errorf("%+v: %s by %s", test, row.Status, row.Route)
			}
		}
	})
}
