package checkpoint_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

// expectUnread wants a refusal to read the layer, and a listing with a warning. Both must name the cause.
func expectUnread(t *testing.T, folder, layer, cause string) {
	t.Helper()
	if err := read(open(t, folder), layer); !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("%s: got %v, want %s", layer, err, cause)
	}
	m, err := checkpoint.ReadModel(folder)
	benchtest.Must(t, err)
	if warnings := fmt.Sprint(m.Warnings); !strings.Contains(warnings, "cannot be read") || !strings.Contains(warnings, cause) {
		t.Errorf("%s: the warnings are %s, want %s", layer, warnings, cause)
	}
}

func TestAnUnknownTensorIsRefusedInEveryFixture(t *testing.T) {
	for folder, layers := range expectedDigests(t) {
		for layer := range layers {
			d, name := draftOf(t, folder), layer+".novelty"
			if folder == "gpt-oss-mxfp4" && strings.Contains(layer, "experts") {
				name = expertLayer + layer[strings.LastIndexByte(layer, '.'):] + "_novelty"
			}
			d.tensors[name] = zeros(tensor.F32, 4)
			expectUnread(t, d.save(t), layer, "novelty")
		}
	}
}

// eachObject visits a config's objects whose keys are field names, and not the user's.
func eachObject(o map[string]any, visit func(map[string]any)) {
	visit(o)
	groups, _ := o["config_groups"].(map[string]any)
	for _, group := range groups {
		eachObject(group.(map[string]any), visit)
	}
	if weights, has := o["weights"].(map[string]any); has {
		visit(weights)
	}
}

func TestAnUnknownFieldIsRefusedInEveryFixtureUnlessItIsEmpty(t *testing.T) {
	for folder, layers := range expectedDigests(t) {
		d, config := draftOf(t, folder), map[string]any{}
		benchtest.Must(t, json.Unmarshal([]byte(d.config), &config))
		settings, quantised := config["quantization_config"].(map[string]any)
		if !quantised {
			continue
		}
		eachObject(settings, func(o map[string]any) {
			with := func(value any) string {
				o["novelty"] = value
				text, err := json.Marshal(config)
				benchtest.Must(t, err)
				delete(o, "novelty")
				return draft{string(text), d.tensors}.save(t)
			}
			unknown := with(map[string]any{"rank": 8})
			empties := []string{with(nil), with(false), with([]any{})}
			for layer := range layers {
				expectUnread(t, unknown, layer, "novelty")
				for _, empty := range empties {
					benchtest.Must(t, read(open(t, empty), layer))
				}
			}
		})
	}
}

func TestSettingsWithoutAMethodAreKnownByTheirFields(t *testing.T) {
	for _, method := range []string{"gptq", "awq"} {
		d := draftOf(t, method)
		d.config = strings.Replace(d.config, `"quant_method": "`+method+`"`, `"quant_method": null`, 1)
		benchtest.Must(t, read(open(t, d.save(t)), kProj))
	}
}

func TestFilesBesideTheConfigAreAccountedFor(t *testing.T) {
	for name, test := range map[string]struct{ folder, text, cause string }{
		"quantize_config.json": {"gptq", `{"bits": 4, "adapter": {"rank": 32}}`, "quantize_config.json's adapter"},
		"hf_quant_config.json": {"modelopt-nvfp4", `{"quantization": {"quant_algo": "NVFP4", "lora_rank": 32}}`, "lora_rank"},
		"adapter_config.json":  {"bf16-sharded", `{"peft_type": "LORA"}`, "adapter_config.json"},
	} {
		folder := draftOf(t, test.folder).save(t)
		benchtest.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(test.text), 0o600))
		expectUnread(t, folder, kProj, test.cause)
	}
}

func TestAnOnlineRotationIsRefusedAndIsNoLayer(t *testing.T) {
	expectUnread(t, sample("ct-hadamard"), downProj, "transform_config")
	if got := summary(list(t, sample("ct-hadamard"), 1)); got != "model.layers.*.mlp.down_proj ffn int4 32768*1" {
		t.Errorf("got %s", got)
	}
}

func TestScalesOfActivationsAndOfTheKVCacheAreHarmless(t *testing.T) {
	d := draftOf(t, "fp8-block")
	d.tensors[kProj+".input_scale"], d.tensors[kProj+".k_scale"] = zeros(tensor.F32), zeros(tensor.F32)
	benchtest.Must(t, read(open(t, d.save(t)), kProj))
}

func TestTheirNamesAloneDoNotMakeThemHarmless(t *testing.T) {
	for _, name := range []string{"input_scale", "output_scale", "v_bias"} {
		d := draftOf(t, "fp8-block")
		d.tensors[downProj+"."+name] = zeros(tensor.F32, 128)
		expectUnread(t, d.save(t), downProj, name)
	}
}

func TestATensorBetweenTheProjectionsIsRefused(t *testing.T) {
	d := draftOf(t, "bf16-sharded")
	d.tensors["model.layers.0.mlp.ffn_sub_norm.weight"] = zeros(tensor.BF16, 128)
	if _, err := open(t, d.save(t)).FFN("model.layers.0.mlp"); !strings.Contains(fmt.Sprint(err), "ffn_sub_norm") {
		t.Errorf("got %v", err)
	}
	for _, name := range []string{".2.act.scales", ".output_gain"} {
		d = draftOf(t, "qwen3-moe-awq")
		d.tensors[expertLayer+name] = zeros(tensor.F16, 128)
		if _, err := open(t, d.save(t)).Experts(expertLayer); !strings.Contains(fmt.Sprint(err), name[3:]) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnFFNWithTwoGatesIsRefused(t *testing.T) {
	d := draft{"", map[string]stored{
		"mlp.gate_proj.weight": zeros(tensor.BF16, 16, 8), "mlp.gate_up_proj.weight": zeros(tensor.BF16, 32, 8), "mlp.down_proj.weight": zeros(tensor.BF16, 8, 16),
	}}
	if _, err := open(t, d.save(t)).FFN("mlp"); !strings.Contains(fmt.Sprint(err), "two gates") {
		t.Errorf("got %v", err)
	}
}
