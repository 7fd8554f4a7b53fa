package moe

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
)

func TestEveryVariantClampsSiLU(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for _, tokens := range []string{"1", "7", "100"} {
			for _, format := range formats {
				c := benchtest.Case(t, Workload, "tokens", tokens, "experts", "3", "top-k", "2", "hidden", "160", "inter", "96", "weights", format, limitFlag, "2.5")
				for _, row := range benchtest.Run(t, dev, bench.Options{Verify: true}, benchtest.Request(t, Workload, c)) {
					if row.Status != result.OK {
						t.Errorf("%s on %s is %s: %s", row.Variant, c, row.Status, row.Reason)
					}
				}
			}
		}
	})
}

func TestAKernelThatDoesNotClampIsWrong(t *testing.T) {
	c := benchtest.Case(t, Workload, "tokens", "16", "experts", "4", "hidden", "64", "inter", "64", limitFlag, "7")
	unclamped := shapeOf(c)
	unclamped.GLU.Limit = 0
	if row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{}, roundingEverywhere(unclamped, 1, false)); row.Status != result.Wrong {
		t.Errorf("it is %s", row.Status)
	}
}

func TestTheGLUOfFlagsAndConfigs(t *testing.T) {
	const sizes = `{"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "num_local_experts": 4,
		"num_experts_per_tok": 2`
	for _, test := range []struct{ config, flags, want string }{
		{"", "activation=silu,gelu,swigluoai swiglu-limit=7,0", "silu/swiglu-limit=7 silu gelu swigluoai swigluoai/swiglu-limit=0"},
		{"", "activation=gelu swiglu-limit=7", "applies only to"},
		{"", "swiglu-alpha=2", "applies only to"},
		{"", "swiglu-limit=nan", "not a positive number"},
		{`"swiglu_limit": 10`, "", "silu/swiglu-limit=10"},
		{`"swiglu_limit": 10`, "swiglu-limit=0,3", "silu silu/swiglu-limit=3"},
		{`"swiglu_limit": 10`, "activation=gelu", "gelu"},
		{`"swiglu_limit": 10`, "swiglu-alpha=2", "applies only to"},
		{`"swiglu_limit": 7, "swiglu_alpha": 1.702`, "", "swigluoai"},
		{`"swiglu_limit": 5, "hidden_act": "swigluoai"`, "swiglu-alpha=2", "swigluoai/swiglu-limit=5/swiglu-alpha=2"},
		{`"swiglu_limits": [0, 7]`, "", "swiglu_limits is [0 7]"},
		{`"swiglu_limits": [0, 7]`, "activation=silu", "silu"},
		{`"apply_router_weight_on_input": true`, "", "multiplies an expert's input by its routing weight"},
	} {
		flags := map[string]string{}
		for flag := range strings.FieldsSeq(test.flags) {
			name, value, _ := strings.Cut(flag, "=")
			flags[name] = value
		}
		if test.config != "" {
			flags["model"], flags["weights"] = filepath.Join(t.TempDir(), "config.json"), "int4"
			benchtest.Must(t, os.WriteFile(flags["model"], []byte(sizes+", "+test.config+"}"), 0o600))
		}
		cases, err := Workload.Expand(flags, true)
		var got []string
		for _, c := range cases {
			_, glu, _ := strings.Cut(strings.TrimSuffix(c.String(), "/routing=uniform"), "activation=")
			got = append(got, glu)
		}
		if strings.Join(got, " ") != test.want && (err == nil || !strings.Contains(fmt.Sprint(err), test.want)) {
			t.Errorf("%s with %s: got %v, %v, want %s", test.config, test.flags, got, err, test.want)
		}
	}
}
