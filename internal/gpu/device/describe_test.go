package device

import (
	"errors"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/launch"
	"github.com/fp4bench/fp4bench/internal/result"
)

func TestAModuleThatDoesNotLoadBlamesTheDriverUnlessTheCardIsTooOld(t *testing.T) {
	info := result.Device{Name: "Card", Capability: "7.0", Driver: "535.104.05", CUDAVersion: "12.2"}
	for capability, want := range map[int]string{700: "Card has compute capability 7.0", 800: "driver 535.104.05, for CUDA 12.2, cannot load the ffn"} {
		d := gpuDescription{info: info, facts: launch.GPU{Capability: capability}}
		if err := d.explainLoadFailure("ffn", errors.New("invalid image")); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
