package model

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
)

func groups(weights ...string) string {
	for i, fields := range weights {
		weights[i] = fmt.Sprintf(`"group_%d": {"targets": ["Linear"], "weights": {%s}}`, i, fields)
	}
	return `{"quant_method": "compressed-tensors", "config_groups": {` + strings.Join(weights, ",") + "}}"
}

func describe(q *Quantization, name string) string {
	f := q.FormatOf(name)
	if q.Err() != nil {
		return q.Err().Error()
	}
	return fmt.Sprintf("[%s %d %t]", f.Flag(), f.Group, f.ActOrder)
}

func TestEachLibrarysSettings(t *testing.T) {
	const (
		int4Group = `{"targets": ["%s"], "weights": {"num_bits": %d, "group_size": 32}}`
		gptq      = `{"quant_method": "gptq", "bits": 4, "group_size": 128, `
	)
	ranked := func(targets ...string) string {
		for i, target := range targets {
			targets[i] = fmt.Sprintf(`"g%d": `+int4Group, i, target, 2+i)
		}
		return `{"config_groups": {` + strings.Join(targets, ",") + "}}"
	}
	for _, test := range [][2]string{
		{`null`, "[16bit 0 false]"},
		{`{"quant_method": "gptq", "bits": 8, "group_size": -1, "desc_act": true}`, "[int8 -1 false]"},
		{gptq + `"desc_act": true}`, "[int4 128 true]"},
		{gptq + `"desc_act": true, "static_groups": true}`, "[int4 128 false]"},
		{gptq + `"dynamic": {"+:z|.*up": {"bits": 8}, "-:.*mlp": {}}}`, "[int8 128 false]"},
		{gptq + `"dynamic": {"-:.*mlp": {}, "+:.*up": {"bits": 8}}}`, "[16bit 0 false]"},
		{gptq + `"dynamic": {"mlp": {"bits": 8}}}`, "[int4 128 false]"},
		{gptq + `"dynamic": {"-:(?!.*attn)": {}}}`, "[16bit 0 false]"},
		{gptq + `"dynamic": {"-:(": {}}}`, "is not a regular expression"},
		{gptq + `"modules_in_block_to_quantize": [["self_attn.q_proj"]]}`, "[16bit 0 false]"},
		{`{"quant_method": "gptq", "group_size": 4}`, "quantization_config.bits is missing"},
		{`{"quant_method": "awq", "w_bit": 4, "q_group_size": 64}`, "[int4 64 false]"},
		{`{"quant_method": "awq", "bits": 4, "group_size": 64, "modules_to_not_convert": ["mlp"]}`, "[16bit 0 false]"},
		{`{"quant_method": "auto-round", "bits": 4, "group_size": 32, "data_type": "mx_fp"}`, "[mxfp4 32 false]"},
		{`{"quant_method": "auto-round", "bits": 4, "group_size": 32, "extra_config": {"model.layers.1.mlp.up_proj": {"bits": 16}}}`, "[16bit 0 false]"},
		{`{"bits": 4, "group_size": 32, "mode": "mxfp4"}`, "[mxfp4 32 false]"},
		{`{"quant_method": "mxfp4"}`, "[mxfp4 32 false]"},
		{`{"quant_method": "modelopt", "quant_algo": "NVFP4"}`, "[nvfp4 16 false]"},
		{`{"quant_algo": "W4A16_AWQ"}`, "[int4 128 false]"},
		{`{"quant_algo": "W4A16_AWQ", "group_size": 64}`, "[int4 64 false]"},
		{`{"quant_algo": "NVFP4", "exclude_modules": ["model.layers.1*"]}`, "[16bit 0 false]"},
		{`{"quant_algo": "NVFP4", "ignore": ["model.layers.1.mlp"]}`, "[16bit 0 false]"},
		{`{"quant_algo": "MIXED_PRECISION", "quantized_layers": {"model.layers.1.mlp": {"quant_algo": "FP8"}}}`, "[fp8 -1 false]"},
		{`{"quant_method": "modelopt", "quant_algo": null, "quantized_layers": {"model.layers.1.mlp": {"quant_algo": "NVFP4"}}}`, "[nvfp4 16 false]"},
		{`{"quant_method": "fp8", "weight_block_size": [128, 128], "quant_algo": "MIXED_PRECISION", "quantized_layers": {}, "ignore": ["*"]}`, "[fp8 128 false]"},
		{`{"quant_algo": "W3"}`, `quant_algo is "w3"`},
		{groups(`"type": "int", "num_bits": 4, "strategy": "group", "group_size": 32, "actorder": "group"`), "[int4 32 true]"},
		{groups(`"type": "int", "num_bits": 8, "strategy": "channel", "group_size": null`), "[int8 -1 false]"},
		{groups(`"type": "float", "num_bits": 4, "group_size": 16`), "[nvfp4 16 false]"},
		{groups(`"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [128, 128]`), "[fp8 128 false]"},
		{groups(), "config_groups.group_0 is missing"},
		{ranked("model.layers.1.mlp.up_proj", "re:.*up_proj", "Linear"), "[int2 32 false]"},
		{ranked("Linear", "re:model", "re:.*up_proj"), "[int4 32 false]"},
		{ranked("re:up_proj"), "[16bit 0 false]"},
		{`{"quant_method": "fp8", "weight_block_size": [128, 128]}`, "[fp8 128 false]"},
		{`{"quant_method": "fp8", "modules_to_not_convert": ["up_proj"]}`, "[16bit 0 false]"},
		{`{"quant_method": "bitsandbytes", "load_in_4bit": true, "bnb_4bit_quant_type": "nf4"}`, "[nf4 64 false]"},
		{`{"quant_method": "aqlm"}`, `quant_method is "aqlm"`},
	} {
		for _, layout := range []string{`{"quantization_config": %s, "text_config": {}}`, `{"text_config": {"quantization_config": %s}}`} {
			if got := describe(mustLoad(t, fmt.Sprintf(layout, test[0])).Quantization(), "model.layers.1.mlp.up_proj"); !strings.Contains(got, test[1]) {
				t.Errorf("%s: got %s, want %s", test[0], got, test[1])
			}
		}
	}
}

func bitsByName(t *testing.T, source string) string {
	t.Helper()
	listing, err := mustShard(t, source, 1).List(1)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, e := range listing.Layers {
		all = append(all, fmt.Sprintf("%s:%d*%d*%d", e.Name[strings.Index(e.Name, "*.")+2:], e.Bits, e.Count, e.Experts))
	}
	return strings.Join(all, " ")
}

func TestSettingsUseTheCheckpointsOwnNames(t *testing.T) {
	const experts = `, "num_experts": 4, "num_experts_per_tok": 2, "num_key_value_heads": 2`
	ignoring := func(entry string) string {
		return `"quantization_config": {"config_groups": {"g": {"weights": {"num_bits": 4, "group_size": 32}}}, "ignore": ["` + entry + `"]}`
	}
	for source, want := range map[string]string{
		`{"text_config": ` + small("") + `, ` + ignoring(`re:language_model\\.model\\.layers\\.0\\.mlp`) + `}`:                     "mlp.down_proj:16*1*0",
		small(experts + `, "model_type": "mixtral", ` + ignoring(`re:.*block_sparse_moe.*w2`)):                                     "mlp.experts.*.down_proj:16*3*4",
		small(experts + ", " + ignoring("model.layers.0.mlp.experts.3.up_proj")):                                                   "mlp.experts.*.up_proj:4*1*3 mlp.experts.*.up_proj:16*1*1",
		small(experts + `, "quantization": {"bits": 4, "group_size": 64, "model.layers.2.mlp.switch_mlp.down_proj": {"bits": 6}}`): "mlp.experts.*.down_proj:6*1*4",
		small(experts + `, "model_type": "mixtral", ` + ignoring(`re:.*\\.w[2]$`)):                                                 "mlp.experts.*.down_proj:16*3*4",
		`{"text_config": ` + small("") + `, ` + ignoring(`re:language_model.layers.0.mlp`) + `}`:                                   "mlp.down_proj:16*1*0",
		small(experts + `, "quantization": {"bits": 4, "model.layers.2.block_sparse_moe.switch_mlp.fc2": {"bits": 6}}`):            "mlp.experts.*.down_proj:6*1*4",
	} {
		if got := bitsByName(t, source); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s\nwant %s", source, got, want)
		}
	}
}

func TestDeepSeekV4sOwnNames(t *testing.T) {
	respell := mustLoad(t, `{"model_type": "deepseek_v4", "quantization_config": {"ignore": ["*.attn.*"]}}`).respelling()
	for name, want := range map[string]string{
		"self_attn.kv_proj": "attn.wkv", "self_attn.compressor.gate_proj": "attn.compressor.wgate", "mlp.shared_experts.up_proj": "ffn.shared_experts.w3",
		"self_attn.compressor.indexer.kv_proj": "attn.indexer.compressor.wkv", "self_attn.compressor.indexer.q_b_proj": "attn.indexer.wq_b",
		"self_attn.compressor.indexer.scorer.weights_proj": "attn.indexer.weights_proj",
	} {
		if got := respell.Replace("model.layers.2." + name); got != "layers.2."+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	const name = "model.layers.2.mlp.shared_experts.up_proj"
	respell = mustLoad(t, `{"model_type": "deepseek_v4", "quantization_config": {"ignore": ["re:.*attn.*", "re:.*mlp.shared.*"]}}`).respelling()
	if got := respell.Replace(name); got != name {
		t.Errorf("settings in transformers' names got %s", got)
	}
}

func TestSettingsThatReachNoLayerLeaveTheFormatsUnknown(t *testing.T) {
	for settings, want := range map[string]string{
		`{"config_groups": {"g": {"targets": ["re:.*other"], "weights": {"num_bits": 4}}}}`: "it quantises none of the known layers",
		`{"quant_algo": null, "quant_method": "modelopt", "kv_cache_quant_algo": "FP8"}`:    "<nil>",
		`{"quant_method": "compressed-tensors", "kv_cache_scheme": {"num_bits": 8}}`:        "<nil>",
		`{"bits": 4, "model.layers.1.attention.wq": {"bits": 8}}`:                           `the quantization config names "model.layers.1.attention.wq"`,
		`{"quant_algo": "FP8", "ignore": ["model.layers.1.mlp.up_proj", "model.layers.1.self_attn.qkv_proj", "model.layers.9.attention.wq",
			"visual.blocks.0.attn.out_proj", "model.layers.1.input_layernorm", "lm_head"]}`: "<nil>",
	} {
		if got := fmt.Sprint(mustShard(t, small(`, "quantization_config": `+settings), 1).FormatErr); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}

func TestFilesBesideTheConfig(t *testing.T) {
	const gptq = `{"quantization_config": {"quant_method": "gptq", "bits": 4}}`
	for _, test := range []struct{ config, name, side, want string }{
		{`{}`, "quantize_config.json", `{"bits": 8, "group_size": 32}`, "[int8 32 false]"},
		{gptq, "quantize_config.json", `{"bits": 4, "group_size": 32, "dynamic": {"m": {"bits": 2}}}`, "[int2 32 false]"},
		{gptq, "quantize_config.json", `{"bits": 8}`, "quantization_config.bits is 4, but quantize_config.json's bits is 8"},
		{gptq, "hf_quant_config.json", `{"quantization": {"quant_algo": "NVFP4"}}`, "[int4 0 false]"},
		{`{}`, "hf_quant_config.json", `{"quantization": {"quant_algo": "W4A16_AWQ", "group_size": 64}}`, "[int4 64 false]"},
		{`{}`, "hf_quant_config.json", `{"quantization": {"quant_algo": null, "kv_cache_quant_algo": "FP8"}}`, "[16bit 0 false]"},
		{`{}`, "hf_quant_config.json", `{`, "hf_quant_config.json: not valid JSON"},
		{`{}`, "quant_config.json", `{"w_bit": 4, "q_group_size": 64}`, "[int4 64 false]"},
	} {
		folder := t.TempDir()
		for name, text := range map[string]string{FileName: test.config, test.name: test.side} {
			if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		c, err := Read(folder)
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(c.Quantization(), "model.layers.0.mlp.up_proj"); !strings.Contains(got, test.want) {
			t.Errorf("%s beside %s: got %s, want %s", test.side, test.config, got, test.want)
		}
	}
}

func TestPythonsNumbersAreReadAndStringsAreLeftAlone(t *testing.T) {
	c := mustLoad(t, `{"a": [NaN, -Infinity, Infinity], "model_type": "\"NaN Infinity"}`)
	if c.Type() != `"nan infinity` {
		t.Errorf("got %s", c.Type())
	}
}

func TestThePrefilterPassesEveryMatch(t *testing.T) {
	names := []string{"model.layers.12.mlp.up_proj", "model.layers.1.mlp.experts.21.down_proj", "model.layers.2.self_attn.Q_proj", "lm_head"}
	for _, expression := range []string{
		`.*\.12\..*`, `.*(up|down)_proj`, `(?i).*q_proj`, `(?!.*attn).*proj`, `.*(?<!up)_proj`, `.*(experts\.\d+)?\.\w+`, `(nothing)*lm`, `.*s\.[12]\.`, `a|`,
	} {
		exact := regexp2.MustCompile("^(?:" + expression + ")")
		for _, name := range names {
			if matches, _ := exact.MatchString(name); matches && !prefilter(expression)(name) {
				t.Errorf("%s matches %s, and is filtered out", expression, name)
			}
		}
	}
	if prefilter(`.*\.13\..*proj`)(names[0]) {
		t.Error("a name without the literal passes")
	}
}
