package ffn

import (
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func TestEachClauseOfTheRule(t *testing.T) {
	for _, test := range []struct {
		m                  int64
		activation, reason string
		switchedOn         bool
	}{
		{5, silu, "", true}, {16, silu, "", true}, {4, silu, "outside 5..16", true}, {17, silu, "outside 5..16", true},
		{8, silu, "switched off", false}, {8, gelu, "not SiLU", true},
	} {
		got := whyNotFused(shape{m: test.m, activation: test.activation}, test.switchedOn)
		if !strings.Contains(got, test.reason) || (got == "") != (test.reason == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTheSwitchFollowsTheGPUUnlessItIsSet(t *testing.T) {
	for _, onHopper := range []bool{false, true} {
		if fusingIsOn(onHopper, func(string) (string, bool) { return "", false }) != onHopper {
			t.Errorf("unset, with Hopper %v", onHopper)
		}
		for value, want := range map[string]bool{"0": false, "false": false, "OFF": false, " no ": false, "1": true, "yes": true, "": true} {
			if fusingIsOn(onHopper, func(string) (string, bool) { return value, true }) != want {
				t.Errorf("%q, with Hopper %v", value, onHopper)
			}
		}
	}
}

func TestDispatchSaysWhichArmRan(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, test := range []struct{ setting, m, activation, route string }{
			{"1", "8", silu, "fused"}, {"1", "4", silu, "unfused"}, {"1", "8", gelu, "unfused"}, {"off", "8", silu, "unfused"},
		} {
			t.Setenv(switchVariable, test.setting)
			c := benchtest.Case(t, Workload, "m", test.m, "hidden", "128", "inter", "128", "activation", test.activation)
			row := benchtest.Run(t, dev, bench.Options{Verify: true}, benchtest.Request(t, Workload, c, "dispatch"))[0]
			if row.Status != result.OK || row.Route != test.route {
				t.Errorf("%+v: %s by %s", test, row.Status, row.Route)
			}
		}
	})
}
