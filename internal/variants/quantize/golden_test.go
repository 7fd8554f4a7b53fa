package quantize

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/benchtest"
	"github.com/fp4bench/fp4bench/internal/device"
	"github.com/fp4bench/fp4bench/internal/result"
)

// dataFolder names the environment variable that points to test data too large for the repository.
const dataFolder = "FP4BENCH_TEST_DATA"

func TestBytesEqualTorchaosOnHardBlocks(t *testing.T) {
	const path = "testdata/blocks.safetensors"
	matchGolden(t, path, path, map[string]string{"bf16.input": "bf16", "f32.input": "f32"})
}

func TestBytesEqualTorchaosOnTrainedWeights(t *testing.T) {
	folder := os.Getenv(dataFolder)
	if folder == "" {
		t.Skipf("%s does not name a folder with the Silero VAD weights", dataFolder)
	}
	prefixes := map[string]string{}
	for _, name := range []string{"lstm_cell.weight_hh", "lstm_cell.weight_ih", "stft_conv.weight"} {
		prefixes[name] = name
	}
	matchGolden(t, filepath.Join(folder, "data", "silero_vad_16k.safetensors"),
		filepath.Join(folder, "golden", "silero_vad_16k.expected.safetensors"), prefixes)
}

// matchGolden holds every variant to the golden tensors PREFIX.SCHEME.OUTPUT, and demands that none is left over.
func matchGolden(t *testing.T, inputPath, goldenPath string, prefixOfInput map[string]string) {
	golden := benchtest.ReadTensors(t, goldenPath)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		matched := map[string]bool{}
		for name, prefix := range prefixOfInput {
			for _, c := range expand(t, "input", inputPath, "tensor", name, "scheme", "nvfp4,mxfp4", "amax", "given,compute") {
				for _, variant := range Workload.VariantNames() {
					row, dump := benchtest.Dump(t, dev, Workload, c, variant)
					if row.Status != result.OK {
						t.Errorf("%s: %s is %s: %s", c, variant, row.Status, row.Reason)
					}
					for output, got := range dump {
						key := prefix + "." + c.Text("scheme") + "." + output
						if want, pinned := golden[key]; pinned && !bytes.Equal(got, want) {
							t.Errorf("%s: %s differs from %s", c, variant, key)
						}
						matched[key] = true
					}
				}
			}
		}
		for key := range golden {
			if !matched[key] && !strings.HasSuffix(key, ".input") {
				t.Errorf("nothing was compared with %s", key)
			}
		}
	})
}
