package model

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// load takes JSON, or the name of a file in testdata.
func load(source string) (*Config, error) {
	if strings.HasPrefix(source, "{") {
		top, err := parseObject([]byte(source))
		if err != nil {
			return nil, err
		}
		return newConfig(top)
	}
	return Read(filepath.Join("testdata", source+".json"))
}

func mustLoad(t *testing.T, source string) *Config {
	t.Helper()
	c, err := load(source)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// shardOf is one shard of a model's layers with these roles, or of all.
func shardOf(source string, tp int64, roles ...Role) (*Model, error) {
	c, err := load(source)
	if err != nil {
		return nil, err
	}
	m, err := c.Model(roles...)
	if err != nil {
		return nil, err
	}
	return m.Shard(tp)
}

func mustShard(t *testing.T, source string, tp int64, roles ...Role) *Model {
	t.Helper()
	m, err := shardOf(source, tp, roles...)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	return m
}

// small is a minimal config. Extra fields add to its own, or replace them.
func small(more string) string {
	return `{"hidden_size": 768, "intermediate_size": 1000, "num_hidden_layers": 3, "num_attention_heads": 12` + more + "}"
}

const sparseGemma = `{"model_type": "gemma3", "torch_dtype": "bfloat16",
	"text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240, "num_hidden_layers": 34}}`

func TestProjections(t *testing.T) {
	for _, test := range []struct {
		source string
		tp     int64
		want   string
	}{
		{"llama", 1, "{qkv 4096 6144 32} {output 4096 4096 32} {gate+up 4096 28672 32} {down 14336 4096 32}"},
		{"llama", 4, "{qkv 4096 1536 32} {output 1024 4096 32} {gate+up 4096 7168 32} {down 3584 4096 32}"},
		{"llama", 16, "{qkv 4096 512 32} {output 256 4096 32} {gate+up 4096 1792 32} {down 896 4096 32}"},
		{"qwen2", 1, "{qkv 3584 4608 4} {output 3584 3584 4} {gate+up 3584 37888 4} {down 18944 3584 4}"},
		{"qwen3", 1, "{qkv 5120 10240 4} {output 8192 5120 4} {gate+up 5120 51200 4} {down 25600 5120 4}"},
		{"mistral", 1, "{qkv 5120 6144 40} {output 4096 5120 40} {gate+up 5120 28672 40} {down 14336 5120 40}"},
		{"gemma2", 1, "{qkv 2304 4096 4} {output 2048 2304 4} {gate+up 2304 18432 4} {down 9216 2304 4}"},
		{"gemma3", 1, "{qkv 2560 4096 4} {output 2048 2560 4} {gate+up 2560 20480 4} {down 10240 2560 4}"},
		{sparseGemma, 1, "{qkv 2560 4096 34} {output 2048 2560 34} {gate+up 2560 20480 34} {down 10240 2560 34}"},
		{"mixtral", 1, "{qkv 4096 6144 32} {output 4096 4096 32}"},
		{"qwen3_moe", 2, "{qkv 2048 2560 24} {output 2048 2048 24}"},
		{"deepseek_v3", 8, "{q down 7168 1536 61} {q up 1536 3072 61} {kv down 7168 576 61} {kv up 512 4096 61} {output 2048 7168 61} " +
			"{gate+up 7168 4608 3} {down 2304 7168 3} " +
			"{shared gate+up 7168 512 58} {shared down 256 7168 58}"},
		{small(`, "model_type": "phi3", "num_key_value_heads": 2`), 4, "{qkv 768 320 3} {output 192 768 3} {gate+up 768 500 3} {down 250 768 3}"},
		{small(`, "quantization": {"bits": 4, "group_size": 64, "model.layers.1.self_attn.v_proj": false}`), 1,
			"{qkv 768 2304 2} {q+k 768 1536 1} {v 768 768 1} {output 768 768 3} {gate+up 768 2000 3} {down 1000 768 3}"},
		{small(`, "head_dim": null, "num_key_value_heads": null, "num_experts": 0, "num_experts_per_tok": 2, "hidden_size": 768.0`), 1,
			"{qkv 768 2304 3} {output 768 768 3} {gate+up 768 2000 3} {down 1000 768 3}"},
	} {
		projections := mustShard(t, test.source, test.tp).Projections()
		var got []string
		for _, p := range projections {
			if p.Role != Router {
				got = append(got, fmt.Sprintf("{%s %d %d %d}", p.Name, p.K, p.N, p.Calls))
			}
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s at tp %d: got %v\nwant %s", test.source, test.tp, got, test.want)
		}
	}
}

func TestDenseAndSharedFFNsAreCounted(t *testing.T) {
	for source, want := range map[string]string{
		"qwen2_moe":   "FFN 5632x4, shared FFN 5632x2",
		"llama4":      "FFN 16384x2, shared FFN 8192x2",
		"deepseek_v3": "FFN 18432x3, shared FFN 2048x58",
		small(`, "num_experts_per_tok": 6, "moe_intermediate_size": 64, "n_shared_experts": 2, "moe_layer_freq": 2`): "FFN 1000x1, shared FFN 128x2",
	} {
		ffns, err := mustShard(t, source, 1, FFNRoles...).GatedFFNs()
		var got []string
		for _, f := range ffns {
			got = append(got, fmt.Sprintf("%s %dx%d", f.Name, f.Inter, f.Calls))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: got %v, %v\nwant %s", source, got, err, want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, test := range []struct {
		source string
		tp     int64
		want   string
	}{
		{`{}`, 1, "field hidden_size is missing"},
		{"{\n\"a\": 1,\n}", 1, "not valid JSON (line 3"},
		{`{"text_config": 7}`, 1, "text_config is 7, and must be an object"},
		{`{"text_config": {"hidden_size": 64}}`, 1, "field text_config.num_hidden_layers is missing"},
		{small(`, "model_type": "llama", "intermediate_size": null`), 1, "field intermediate_size is missing"},
		{small(`, "model_type": "mistral"`), 1, "field num_key_value_heads is missing"},
		{small(`, "model_type": "gemma2", "num_key_value_heads": 4`), 1, "field head_dim is missing"},
		{small(`, "num_local_experts": 8`), 1, "field num_experts_per_tok is missing"},
		{small(`, "model_type": "qwen3_moe", "num_key_value_heads": 4, "num_experts_per_tok": 2`), 1, "field moe_intermediate_size is missing"},
		{small(`, "num_attention_heads": 7`), 1, "field head_dim is missing"},
		{small(`, "hidden_size": "768"`), 1, `hidden_size is "768", and must be a whole number`},
		{small(`, "num_attention_heads": 0`), 1, "num_attention_heads is 0"},
		{small(`, "num_hidden_layers": 1e18`), 1, "from 1 to 1048576"},
		{small(`, "num_key_value_heads": 5`), 1, "must divide num_attention_heads"},
		{small(`, "num_experts_per_tok": 2, "mlp_only_layers": ["0"]`), 1, "a list of layer numbers"},
		{small(`, "model_type": "gpt_neox"`), 1, `model_type "gpt_neox" are not known`},
		{small(`, "kv_lora_rank": 512`), 1, "field qk_nope_head_dim is missing"},
		{small(`, "num_hidden_layers": 5000`), 1, "more than 4096 layers"},
		{small(`, "num_experts": 1000000, "num_experts_per_tok": 1`), 1, "more than 1048576 matrices"},
		{small(`, "model_type": "nemotron_h", "hybrid_override_pattern": "X"`), 1, `gives layer 0 as "X"`},
		{small(`, "model_type": "qwen3_5", "head_dim": 8, "num_key_value_heads": 1, "layer_types": ["full_attention"]`), 1, "an entry for each layer"},
		{"llama", 3, "--tp 3 must divide num_attention_heads, 32"},
		{"qwen2", 7, "--tp 7 must divide num_key_value_heads, 4, or be a multiple"},
		{small(""), 3, "--tp 3 must divide intermediate_size, 1000"},
	} {
		_, err := shardOf(test.source, test.tp)
		if !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s at tp %d: got %v, want %s", test.source, test.tp, err, test.want)
		}
	}
}

func TestWhatTheFileLeavesOutIsNoted(t *testing.T) {
	for source, want := range map[string]int{"gemma3": 0, sparseGemma: 3, small(""): 2} {
		if m := mustShard(t, source, 1); len(m.Notes) != want {
			t.Errorf("%s: got %q, want %d notes", source, m.Notes, want)
		}
	}
}

func TestActivationAndDType(t *testing.T) {
	for source, want := range map[string]string{
		"llama": "silu bf16", "gemma2": "gelu-tanh ", "gemma3": "gelu-tanh bf16", sparseGemma: "gelu-tanh bf16",
		`{"model_type": "gemma", "hidden_act": "gelu"}`: "gelu-tanh ", `{"hidden_act": "gelu_new"}`: "gelu-tanh ",
		`{"hidden_act": "gelu", "hidden_activation": null, "torch_dtype": "float16"}`: "gelu f16",
		`{"hidden_act": "relu2", "dtype": "float32"}`:                                 " ",
	} {
		c := mustLoad(t, source)
		glu, err := c.GLU(AnyLayer)
		if got := glu.Name + " " + c.DType(); got != want || (err != nil) != (glu.Name == "") {
			t.Errorf("%s: got %q, %v, want %q", source, got, err, want)
		}
	}
}

func TestNames(t *testing.T) {
	for path, want := range map[string]string{
		"models/Tiny-1.5B/config.json": "Tiny-1.5B", "saved/tiny.json": "tiny", "config.json": "model",
		"hub/models--acme--Tiny/snapshots/1a2b/config.json": "acme/Tiny",
	} {
		if got := nameOf(filepath.FromSlash(path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestAFamilysOwnGLU(t *testing.T) {
	for source, want := range map[string]string{
		`{"model_type": "deepseek_v4"}`:                          "{silu 10 1}",
		`{"model_type": "gpt_oss", "hidden_act": "silu"}`:        "{gpt-oss 7 1.702}",
		`{"model_type": "minimax_m3_vl", "swiglu_limit": 6}`:     "{swigluoai 6 1.702}",
		`{"model_type": "inkling2_text"}`:                        "soft-caps",
		`{"mlp_up_softcap": 25, "final_logit_softcapping": 30}`:  "mlp_up_softcap is 25",
		`{"model_type": "llama4"}`:                               "multiplies an expert's input",
		`{"model_type": "step3p5", "swiglu_limits": [7, 0]}`:     "{silu 0 1}",
		`{"model_type": "step3p5", "swiglu_limits": [0, 7]}`:     "does not compute",
		`{"hidden_act": "gelu_pytorch_tanh", "swiglu_limit": 7}`: "does not compute",
	} {
		if glu, err := mustLoad(t, source).ExpertGLU(1, true); !strings.Contains(fmt.Sprint(glu, err), want) {
			t.Errorf("%s: got %v, %v, want %s", source, glu, err, want)
		}
	}
}

func TestATopKPastTheExpertsIsRefused(t *testing.T) {
	_, err := shardOf(small(`, "num_local_experts": 4, "num_experts_per_tok": 8`), 1)
	if !strings.Contains(fmt.Sprint(err), "a token is routed to 8 experts, but there are only 4") {
		t.Errorf("got %v", err)
	}
}
