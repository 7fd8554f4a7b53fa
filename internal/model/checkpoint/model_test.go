package checkpoint_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fp4bench/fp4bench/internal/model"
	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
)

func list(t *testing.T, path string, tp int64) []model.Entry {
	t.Helper()
	m, err := checkpoint.ReadModel(path)
	benchtest.Must(t, err)
	listing, err := m.List(tp)
	benchtest.Must(t, err)
	return listing.Layers
}

func TestHeadersAndConfigListTheSameLayers(t *testing.T) {
	for _, folder := range []string{"bf16-sharded", "fp8-block", "gpt-oss-mxfp4", "qwen3-moe-awq"} {
		for _, tp := range []int64{1, 2} {
			if diff := cmp.Diff(list(t, filepath.Join(sample(folder), model.FileName), tp), list(t, sample(folder), tp)); diff != "" {
				t.Errorf("%s at tp %d:\n%s", folder, tp, diff)
			}
		}
	}
}

func summary(entries []model.Entry) string {
	var lines []string
	for _, e := range entries {
		lines = append(lines, fmt.Sprintf("%s %s %s %d*%d", e.Name, e.Role, e.Flag(), e.Weights, e.Count))
	}
	return strings.Join(lines, "\n")
}

func TestAFamilyThatIsNotKnownIsReadFromItsHeaders(t *testing.T) {
	d := draft{`{"model_type": "novel", "num_hidden_layers": 2, "vocab_size": 50, "moe_topk": 2}`, map[string]stored{
		"net.tokens.weight": zeros(tensor.BF16, 50, 8), "lm_head.weight": zeros(tensor.BF16, 64, 8),
		"vision_tower.layers.0.fc1.weight": zeros(tensor.BF16, 8, 8),
	}}
	for layer := range 3 {
		for name, s := range map[string]stored{
			"mixer.weave.weight": zeros(tensor.BF16, 16, 8), "mixer.conv.weight": zeros(tensor.BF16, 8, 1, 4), "mixer.A_log": zeros(tensor.F32, 8, 4),
			"attn.q_norm.weight": zeros(tensor.BF16, 2, 4), "moe.gate.weight": zeros(tensor.BF16, 2, 8),
			"moe.experts.0.w1.weight": zeros(tensor.F16, 4, 8), "moe.experts.1.w1.weight": zeros(tensor.F16, 4, 8),
			"moe.experts.0.w2.weight": zeros(tensor.F16, 8, 4), "moe.experts.1.w2.weight": zeros(tensor.F16, 8, 4),
			"attn.wo.weight": zeros(tensor.E4M3, 8, 8), "attn.wo.weight_scale": zeros(tensor.F32, 8, 1),
		} {
			d.tensors[fmt.Sprintf("net.blocks.%d.%s", layer, name)] = s
		}
	}
	want := `net.blocks.*.attn.wo attention fp8-channel 64*2
net.blocks.*.moe.gate router 16bit 16*2
net.blocks.*.moe.experts expert 16bit 128*2
net.blocks.*.mixer.weave other 16bit 128*2`
	if diff := cmp.Diff(want, summary(list(t, d.save(t), 1))); diff != "" {
		t.Error(diff)
	}
}

func TestEveryMatrixOfADecoderLayerIsListedOrRefused(t *testing.T) {
	const layer = "llm.layers.0."
	d := draft{`{"model_type": "novel", "num_experts_per_tok": 2}`, map[string]stored{
		layer + "mlp.experts.w13_weight": zeros(tensor.BF16, 8, 32, 64), layer + "mlp.experts.w2_weight": zeros(tensor.BF16, 8, 64, 16),
		layer + "mlp.shared_experts.shared_w13_weight": zeros(tensor.BF16, 2, 32, 64),
		layer + "mlp.shared_experts.shared_w2_weight":  zeros(tensor.BF16, 2, 64, 16), layer + "hc_attn_fn": zeros(tensor.F32, 24, 64),
	}}
	want := `llm.layers.*.mlp.experts expert 16bit 24576*1
llm.layers.*.mlp.shared_experts.*.shared_w13 shared 16bit 2048*2
llm.layers.*.mlp.shared_experts.*.shared_w2 shared 16bit 1024*2
llm.layers.*.hc_attn_fn other 16bit 1536*1`
	if diff := cmp.Diff(want, summary(list(t, d.save(t), 1))); diff != "" {
		t.Error(diff)
	}
	if e, err := open(t, d.save(t)).Experts(layer + "mlp.experts"); err != nil || len(e.Each) != 8 || e.Each[0].Inter != 16 {
		t.Errorf("got %+v, %v", e, err)
	}
	for name, s := range map[string]stored{
		"mlp.bank": zeros(tensor.BF16, 8, 32, 64), "mlp.bank.weight": zeros(tensor.BF16, 8, 32, 64), "attn.wq.nibbles": zeros(tensor.U8, 64, 32),
	} {
		d.tensors[layer+name] = s
		if _, err := checkpoint.ReadModel(d.save(t)); !strings.Contains(fmt.Sprint(err), name) {
			t.Errorf("%s: got %v", name, err)
		}
		delete(d.tensors, layer+name)
	}
}

func TestLayoutsThatAreOnlyListed(t *testing.T) {
	const name = "model.layers.0.mlp.up_proj"
	for want, d := range map[string]draft{
		"int6": {`{"quantization": {"bits": 6, "group_size": 32}}`, map[string]stored{
			name + ".weight": zeros(tensor.U32, 32, 12), name + ".scales": zeros(tensor.F16, 32, 2), name + ".biases": zeros(tensor.F16, 32, 2),
		}},
		"int4": {`{"quantization_config": {"quant_algo": "W4A16_AWQ", "group_size": 32}}`, map[string]stored{
			name + ".weight": zeros(tensor.U8, 16, 64), name + ".weight_scale": zeros(tensor.F32, 32, 2),
		}},
		"int3": {`{"quantization_config": {"quant_method": "gptq", "bits": 3, "group_size": 32}}`, map[string]stored{
			name + ".qweight": zeros(tensor.I32, 6, 32), name + ".scales": zeros(tensor.F16, 2, 32), name + ".qzeros": zeros(tensor.I32, 2, 3),
		}},
	} {
		folder := d.save(t)
		if got := summary(list(t, folder, 1)); got != "model.layers.*.mlp.up_proj ffn "+want+" 2048*1" {
			t.Errorf("got %s, want %s", got, want)
		}
		if _, err := layerOf(t, folder, name).Shape(); !strings.Contains(fmt.Sprint(err), "does not read") {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

// BenchmarkReadModel lists AWQ experts. Ten times the layers should take ten times as long.
func BenchmarkReadModel(b *testing.B) {
	for _, layers := range []int{5, 50} {
		d := draft{`{"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 32}}`, map[string]stored{}}
		for i := range layers * 128 {
			for _, part := range []string{"gate_proj", "up_proj", "down_proj"} {
				name := fmt.Sprintf("model.layers.%d.mlp.experts.%d.%s", i/128, i%128, part)
				d.tensors[name+".qweight"], d.tensors[name+".qzeros"] = zeros(tensor.I32, 32, 4), zeros(tensor.I32, 1, 4)
				d.tensors[name+".scales"] = zeros(tensor.F16, 1, 32)
			}
		}
		folder := d.save(b)
		b.Run(fmt.Sprint(len(d.tensors), " tensors"), func(b *testing.B) {
			for b.Loop() {
				_, err := checkpoint.ReadModel(folder)
				benchtest.Must(b, err)
			}
		})
	}
}
