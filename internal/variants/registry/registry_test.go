package registry

import (
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func TestTunedGivesTheSameBitsOnEveryRun(t *testing.T) {
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		for name, flags := range map[string]map[string]string{
			"cast":     {"size": "100001", "dtype": "bf16,f16,f32"},
			"quantize": {"size": "100000", "dtype": "bf16,f16,f32", "scheme": "nvfp4,mxfp4,e2m1", "amax": "given,compute", "recipe": "torchao,compressed-tensors,modelopt"},
			"ffn":      {"m": "8,16,33", "hidden": "1280", "inter": "256", "stage": "gate-up,full", "activation": "silu,gelu-tanh"},
			"moe":      {"tokens": "1,3,40", "experts": "4", "hidden": "384", "inter": "160", "weights": "int4,nvfp4,mxfp4,fp8", "group-size": "32,64,128", "dtype": "bf16,f16"},
			"gemv":     {"shape": "256x40", "batch": "5"},
		} {
			w, err := Find(name)
			benchtest.Must(t, err)
			cases, err := w.Expand(flags, false)
			benchtest.Must(t, err)
			benchtest.CheckTunedIsRightAndSteady(t, dev, w, cases)
		}
	})
}
