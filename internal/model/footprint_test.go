package model

import (
	"path/filepath"
	"testing"
)

// SmolLM2-135M-Instruct's sizes. Its model.safetensors has 269,060,552 bytes.
const smolLM2 = `{"model_type": "llama", "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
	"num_key_value_heads": 3, "vocab_size": 49152, "tie_word_embeddings": true}`

func TestWeightBytesFromAConfig(t *testing.T) {
	m := mustShard(t, smolLM2, 1)
	const layers, table, norms = 30 * 576 * (2*576 + 2*192 + 3*1536), 2 * 576 * 49152, 30 * 2 * 2 * 576
	for _, test := range []struct {
		weights  string
		tp, want int64
	}{
		{"", 1, 2*layers + table + norms},
		{"", 3, (2*layers+table)/3 + norms},
		{"mxfp4", 1, layers/2 + layers/32 + table + norms},
	} {
		listing, err := m.ListAs(test.tp, test.weights)
		if want := (Head{Extent{576, 49152 / test.tp}, Unquantised, true}); err != nil || listing.WeightBytes != test.want || listing.Head != want {
			t.Errorf("%+v: got %+v, %v", test, listing.Footprint, err)
		}
	}
	if got := m.Footprint(1, true).WeightBytes; got < 269_000_000 || got > 269_060_552 {
		t.Errorf("%d bytes is not the file's size", got)
	}
}

func TestTheHeadIsQuantisedOnlyOnRequest(t *testing.T) {
	for settings, want := range map[string]string{
		`"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}`:                  "16bit",
		`"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128, "lm_head": true}`: "int4/128",
		`"quantization_config": {"quant_algo": "NVFP4", "ignore": ["lm_head"]}`:                          "16bit",
		`"quantization": {"bits": 8, "group_size": 64}`:                                                  "int8/64",
	} {
		head := mustShard(t, small(`, "vocab_size": 100, "tie_word_embeddings": false, `+settings), 1).Footprint(1, true).Head
		if head.Label() != want || head.Tied {
			t.Errorf("%s: got %+v, want %s", settings, head, want)
		}
	}
}

func TestKVCacheAndAllReduce(t *testing.T) {
	for _, test := range []struct {
		family              string
		tp, cached, reduced int64
	}{
		{"gpt-oss-120b", 1, 36 * 2 * 8 * 64, 36 * 2 * 2880},
		{"gpt-oss-120b", 16, 36 * 2 * 64, 36 * 2 * 2880},
		{"kimi-k2.5", 8, 61 * (512 + 64), 61 * 2 * 7168},
		{"deepseek-v3.2", 1, 61 * (512 + 64 + 128), 61 * 2 * 7168},
		{"qwen3-next-80b", 1, 12 * 2 * 2 * 256, 48 * 2 * 2048},
		{"mimo-v2-flash", 1, (9*4 + 39*8) * (192 + 128), 48 * 2 * 4096},
		{"deepseek-v4-flash", 1, 0, 43 * 2 * 4096},
	} {
		c, err := Read(filepath.Join(familiesFolder, test.family))
		if err != nil {
			t.Fatal(err)
		}
		m, err := c.Shapes()
		if err == nil {
			m, err = m.Shard(test.tp)
		}
		if err != nil {
			t.Fatal(err)
		}
		if cached, reduced := m.Footprint(test.tp, true).KVBytesPerToken, m.AllReduceBytes(); cached != 2*test.cached || reduced != 2*test.reduced {
			t.Errorf("%+v: got %d and %d values", test, cached/2, reduced/2)
		}
	}
	fused := mustShard(t, small(`, "model_type": "phi3", "num_key_value_heads": 2`), 1)
	if got := fused.Footprint(1, true).KVBytesPerToken; got != 3*2*2*64*2 {
		t.Errorf("a fused qkv caches %d bytes", got)
	}
}
