package quantize

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/gpu/device"
	"github.com/fp4bench/fp4bench/internal/model/safetensors"
	"github.com/fp4bench/fp4bench/internal/result"
	"github.com/fp4bench/fp4bench/internal/run/bench"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/workload"
	"github.com/fp4bench/fp4bench/internal/workload/sweep"
)

// dataFolder names the environment variable that points to test data too large for the repository.
const dataFolder = "FP4BENCH_TEST_DATA"

func TestBytesEqualTorchaosOnHardBlocks(t *testing.T) {
	const path = "testdata/blocks.safetensors"
	matchGolden(t, "torchao", path, path, map[string]string{"bf16.input": "bf16", "f32.input": "f32"})
}

func TestCompressedTensorsWorksInTheTensorsDType(t *testing.T) {
	const path = "testdata/dtypes.safetensors"
	matchGolden(t, compressedTensors, path, path, map[string]string{"f16.input": "f16", "f32.input": "f32"})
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
	matchGolden(t, "torchao", filepath.Join(folder, "data", "silero_vad_16k.safetensors"),
		filepath.Join(folder, "golden", "silero_vad_16k.expected.safetensors"), prefixes)
}

// matchGolden compares every variant with the golden tensors PREFIX.SCHEME.OUTPUT, and fails if any is left unmatched.
func matchGolden(t *testing.T, recipe, inputPath, goldenPath string, prefixOfInput map[string]string) {
	golden := benchtest.ReadTensors(t, goldenPath)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		matched := map[string]bool{}
		for name, prefix := range prefixOfInput {
			for _, c := range expand(t, "input", inputPath, "tensor", name, "recipe", recipe, "scheme", "nvfp4,mxfp4", "amax", "given,compute") {
				compareVariants(t, dev, c, golden, prefix+"."+c.Text("scheme")+".", matched)
			}
		}
		for key := range golden {
			if !matched[key] && !strings.HasSuffix(key, ".input") {
				t.Errorf("nothing was compared with %s", key)
			}
		}
	})
}

func TestBytesEqualThoseOfCompressedTensorsAndModelOpt(t *testing.T) {
	golden := benchtest.ReadTensors(t, "testdata/recipes.safetensors")
	lowered := slices.Clone(golden["input"])
	tensor.BF16.SetValue(lowered, 0, 310)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		matched := map[string]bool{"input": true}
		for prefix, data := range map[string][]byte{"": golden["input"], "max310.": lowered} {
			path := benchtest.WriteTensors(t, safetensors.Tensor{Spec: tensor.New("w", tensor.BF16, 64, 256), Data: bytes.NewReader(data)})
			for _, c := range expand(t, "input", path, "scheme", "nvfp4,mxfp4", "amax", "given,compute", "recipe", "compressed-tensors,modelopt") {
				compareVariants(t, dev, c, golden, prefix+c.Text("scheme")+"."+c.Text("recipe")+".", matched)
			}
		}
		for key := range golden {
			if !matched[key] {
				t.Errorf("nothing was compared with %s", key)
			}
		}
	})
}

func TestSwizzledScalesEqualTorchaos(t *testing.T) {
	const path = "testdata/swizzled.safetensors"
	golden := benchtest.ReadTensors(t, path)
	benchtest.OnEachDevice(t, func(t *testing.T, dev device.Device) {
		matched := map[string]bool{"input": true}
		for _, c := range expand(t, "input", path, "tensor", "input", "scheme", "nvfp4,mxfp4,mxfp8", "scale-layout", "swizzled") {
			compareVariants(t, dev, c, golden, c.Text("scheme")+".", matched)
		}
		for key := range golden {
			if !matched[key] {
				t.Errorf("nothing was compared with %s", key)
			}
		}
	})
}

// compareVariants compares every variant's outputs with the golden tensors of a prefix, and marks those as matched.
func compareVariants(t *testing.T, dev device.Device, c sweep.Case, golden map[string][]byte, prefix string, matched map[string]bool) {
	for _, variant := range Workload.VariantNames() {
		if variant == "cuda-header" && slices.Contains(byteSchemes, schemeOf(c)) {
			continue
		}
		row, dump := benchtest.Dump(t, dev, Workload, c, variant)
		if row.Status != result.OK {
			t.Errorf("%s: %s is %s: %s", c, variant, row.Status, row.Reason)
		}
		for output, got := range dump {
			if want, pinned := golden[prefix+output]; pinned && !bytes.Equal(got, want) {
				t.Errorf("%s: %s differs from %s", c, variant, prefix+output)
			}
			matched[prefix+output] = true
		}
	}
}

func TestAUsersKernelGoesByItsOwnRecipeAndIsToldWhichItEquals(t *testing.T) {
	c := expand(t, "scheme", "mxfp4", "size", "4096")[0]
	kernel := func(h tensor.Host) {
		newReference(rule{mxfp4, modelOpt}, tensor.BF16, 0).quantizeAll(h["input"], h["codes"], h["scales"])
	}
	for stated, want := range map[string]string{
		"": "equal the recipe modelopt and not torchao", compressedTensors: "equal the recipe modelopt and not compressed-tensors",
		modelOpt: "checked by its own recipe, modelopt",
	} {
		row := benchtest.RunUserKernel(t, Workload, c, bench.Options{Verify: true}, workload.Claims{Recipe: stated}, kernel)
		if (row.Status == result.OK) != (stated == modelOpt) || !strings.Contains(row.Reason+strings.Join(row.Notes, ""), want) {
			t.Errorf("stating %q: %s %s %s", stated, row.Status, row.Reason, row.Notes)
		}
	}
}
