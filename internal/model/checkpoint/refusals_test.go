package checkpoint_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fp4bench/fp4bench/internal/model/checkpoint"
	"github.com/fp4bench/fp4bench/internal/quant"
	"github.com/fp4bench/fp4bench/internal/tensor"
	"github.com/fp4bench/fp4bench/internal/testutil/benchtest"
	"github.com/fp4bench/fp4bench/internal/testutil/mutate"
	"github.com/fp4bench/fp4bench/internal/workload/source"
)

// read does all that gemv does to load a layer.
func read(c *checkpoint.Checkpoint, name string) error {
	l, err := c.Layer(name)
	if err != nil {
		return err
	}
	w, err := l.Read(quant.Shape{Format: quant.Int4, Group: 32, DType: tensor.F16})
	if err != nil {
		return err
	}
	return source.CheckUnchanged(name, w.Tensors, w.Shape.Tensors())
}

func TestRefusalsNameTheCause(t *testing.T) {
	says := func(old, changed string) func(*draft) {
		return func(d *draft) { d.config = strings.Replace(d.config, old, changed, 1) }
	}
	without := func(part string) func(*draft) { return func(d *draft) { delete(d.tensors, kProj+part) } }
	with := func(part string, s stored) func(*draft) { return func(d *draft) { d.tensors[kProj+part] = s } }
	starts := func(part string, data ...byte) func(*draft) {
		return func(d *draft) { copy(d.tensors[kProj+part].data, data) }
	}
	for _, test := range []struct {
		folder string
		change func(*draft)
		want   string
	}{
		{"gptq", says(`"bits": 4`, `"bits": 8`), "it says int8 in groups of 128, and they show int4 in groups of 128"},
		{"awq", says(`"group_size": 128`, `"group_size": 64`), "it says int4 in groups of 64, and they show int4 in groups of 128"},
		{"awq", says(`"awq"`, `"gptq"`), "it says gptq, and they show the shapes of awq"},
		{"gptq", says(`"quant_method": "gptq"`, `"quant_method": "awq"`), "it says awq, and they show the shapes of gptq"},
		{"awq", says(`"gemm"`, `"gemv"`), "packed for gemv"},
		{"gptq", says(`"checkpoint_format": "gptq"`, `"checkpoint_format": "marlin"`), "packed for marlin"},
		{"gptq", says(`"checkpoint_format"`, `"format": "gptq_v2", "checkpoint_format"`), "the zero points depend on which"},
		{"awq", says(`"awq"`, `"exl2"`), `quant_method is "exl2"`},
		{"awq", says(`"quantization_config"`, `"other"`), "no quantization_config"},
		{"awq", says(`"hidden_size": 256`, `"hidden_size": 512`), "it says 512x64, and they show 256x64"},
		{"ct-w4a16", says(`"num_bits": 4`, `"num_bits": 8`), "the config contradicts the tensors"},
		{"ct-w4a16", says(`"symmetric": true`, `"symmetric": false`), "no weight_zero_point"},
		{"ct-mxfp4", says(`"group_size": 32`, `"group_size": 16`), "it says nvfp4, and they show mxfp4"},
		{"fp8-block", says(`[ 128, 128 ]`, `[ 128, 64 ]`), "the config contradicts the tensors"},
		{"fp8-block", says(`[ 128, 128 ]`, `[ 8, 128 ]`), "it says blocks of 8 rows"},
		{"bf16-sharded", says(`{`, `{"quantization_config": {"quant_method": "awq", "bits": 4},`), "no layer is quantised"},
		{"bf16-sharded", says(`{`, `{"quantization_config": "gptq",`), `quantization_config is "gptq", and must be an object`},
		{"gptq-actorder", without(".g_idx"), "it says act-order, and they show no g_idx"},
		{"gptq-actorder", starts(".g_idx", 9), "does not give each group 128 inputs"},
		{"gptq", without(".qzeros"), "its tensor qzeros is missing"},
		{"modelopt-nvfp4", without(".weight_scale"), "its scales are missing"},
		{"modelopt-nvfp4", without(".weight_scale_2"), "NVFP4 needs one F32"},
		{"ct-w4a16", starts(".weight_shape", 63), "a weight_shape of 256x63"},
		{"ct-nvfp4", with(".weight_scale", zeros(tensor.E4M3, 32, 8)), "weight_scale is F8_E4M3 [32 8], where the rest of the layer needs F8_E4M3 [32 16]"},
		{"ct-nvfp4", with(".weight_global_scale", zeros(tensor.F32, 1)), "global scale is 0"},
		{"modelopt-nvfp4", with(".weight_scale_2", zeros(tensor.F32)), "global scale is 0"},
		{"ct-nvfp4", with(".weight_zero_point", stored{tensor.E4M3, []int64{1}, []byte{1}}), "weight_zero_point is not 0"},
		{"gptq-actorder", says(`"checkpoint_format": "gptq"`, `"checkpoint_format": "gptq_v2"`), "zero points are 8, and they show a zero point of 7"},
		{"ct-w4a16-asym", says(`"symmetric": false`, `"symmetric": true`), "it says symmetric"},
		{"fp8-block", with(".weight_scale", zeros(tensor.F32, 1)), `["weight_scale"]`},
		{"bf16-sharded", with(".weight_scale", zeros(tensor.BF16, 32, 1)), `["weight_scale"]`},
		{"bf16-sharded", with(".lora_A.default.weight", zeros(tensor.BF16, 4, 128)), "lora_A.default.weight"},
		{"modelopt-nvfp4", with(".pre_quant_scale", zeros(tensor.BF16, 256)), "pre_quant_scale"},
		{"gptq", says(`"bits"`, `"rotation": "hadamard", "bits"`), "quantization_config.rotation"},
		{"ct-mxfp4", starts(".weight_scale", 0xff), "NaN or infinity"},
		{"awq", starts(".scales", 0xff, 0xff), "NaN or infinity"},
		{"ct-w4a16", starts(".weight_scale", 0x80, 0xfe), "must be below 2^126"},
		{"bf16-sharded", starts(".weight", 0x80, 0x7f), "NaN or infinity"},
		{"bf16-sharded", with(".weight", zeros(tensor.U8, 2048, 1)), "a format that fp4bench does not read"},
		{"bf16-sharded", with(".weight", zeros(tensor.BF16, 32)), "not a linear layer"},
		{"bf16-sharded", without(".weight"), "the nearest are model.layers.0.self_attn.o_proj, "},
	} {
		d := draftOf(t, test.folder)
		test.change(&d)
		if err := read(open(t, d.save(t)), kProj); !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %v, want %s", test.folder, err, test.want)
		}
	}
}

func TestACodePastItsBitsIsRefused(t *testing.T) {
	d := draftOf(t, "ct-w4a8")
	d.tensors[downProj+".weight"].data[5] = 8
	if err := read(open(t, d.save(t)), downProj); !strings.Contains(fmt.Sprint(err), "it says int4, and they show a code of 8") {
		t.Errorf("got %v", err)
	}
}

func TestAStackOfExpertsNeedsANumber(t *testing.T) {
	c := open(t, sample("gpt-oss-mxfp4"))
	for name, want := range map[string]string{
		expertLayer + ".down_proj":   "holds 4 experts: name one, such as " + expertLayer + ".0.down_proj",
		expertLayer + ".4.down_proj": "it has 4 experts",
	} {
		if err := read(c, name); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAMissingExpertIsNoticed(t *testing.T) {
	d := draftOf(t, "qwen3-moe-awq")
	maps.DeleteFunc(d.tensors, func(name string, _ stored) bool { return strings.Contains(name, "experts.3.") })
	c := open(t, d.save(t))
	if _, err := c.Experts(expertLayer); !strings.Contains(fmt.Sprint(err), "it says 4 experts, and they show 3") {
		t.Errorf("got %v", err)
	}
	if m, err := c.Model(); err != nil || !strings.Contains(fmt.Sprint(m.MissingErr), "its tensors hold only") {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestATopKPastTheExpertsIsRefused(t *testing.T) {
	d := draftOf(t, "qwen3-moe-awq")
	d.config = strings.Replace(d.config, `"num_experts_per_tok": 2`, `"num_experts_per_tok": 8`, 1)
	c := open(t, d.save(t))
	_, ofLayer := c.Experts(expertLayer)
	_, ofModel := c.Model()
	if got := fmt.Sprint(ofLayer, ofModel); strings.Count(got, "a token is routed to 8 experts, but there are only 4") != 2 {
		t.Errorf("got %s", got)
	}
	d.config = `{"num_experts_per_tok": 8, ` + d.config[strings.Index(d.config, `"quantization_config"`):]
	if _, err := open(t, d.save(t)).Model(); !strings.Contains(fmt.Sprint(err), "there are only 4") {
		t.Errorf("with the tensors' own count of experts, got %v", err)
	}
}

// exercise reads all that a folder offers, and counts the layers that decode.
func exercise(t *testing.T, folder string) (decoded int) {
	t.Helper()
	_ = checkpoint.Use(folder, func(c *checkpoint.Checkpoint) error {
		if m, err := c.Model(); err == nil {
			_, _ = m.List(2)
			m.Projections()
			_, _ = m.ExpertLayers()
		}
		_, _ = c.Experts(expertLayer)
		layers, _ := c.Layers()
		for _, l := range layers {
			err := read(c, l.Name)
			if err == nil {
				decoded++
			} else if strings.Contains(err.Error(), "changed during the run") {
				t.Errorf("%s decodes to tensors of the wrong size", l.Name)
			}
		}
		return nil
	})
	return decoded
}

// reshaped gives one tensor another shape or type that still fits its bytes, which no check of a header alone can refuse.
func reshaped(random mutate.Mutator, s stored) stored {
	dtypes := []tensor.DType{s.dtype, s.dtype, tensor.F32, tensor.F16, tensor.I32, tensor.I8, tensor.U8, tensor.U32, tensor.E4M3, tensor.I64}
	shape := slices.Clone(s.shape)
	switch axis := random.IntN(len(shape) + 1); {
	case axis == len(shape):
		shape = append(shape, 1+random.Int64N(2))
	case random.IntN(4) == 0:
		shape = slices.Delete(shape, axis, axis+1)
	default:
		shape[axis] = []int64{0, 1, 3, shape[axis] / 2, shape[axis] - 1, shape[axis], 2 * shape[axis]}[random.IntN(7)]
	}
	changed := zeros(dtypes[random.IntN(len(dtypes))], shape...)
	copy(changed.data, s.data)
	return changed
}

func TestDamagedCheckpointsNeverCrash(t *testing.T) {
	random, decoded := mutate.New(1), 0
	paths, err := filepath.Glob(sample("*/config.json"))
	benchtest.Must(t, err)
	for _, path := range paths {
		whole := draftOf(t, filepath.Base(filepath.Dir(path)))
		var names []string
		for name := range whole.tensors {
			if strings.HasPrefix(name, kProj) || strings.Contains(name, "experts.down_proj") || strings.Contains(name, "experts.gate_up") {
				names = append(names, name)
			}
		}
		if names == nil {
			names = slices.Collect(maps.Keys(whole.tensors))
		}
		slices.Sort(names)
		for round := range damageRounds {
			d := draft{whole.config, map[string]stored{}}
			for _, name := range names {
				d.tensors[name] = whole.tensors[name]
			}
			for range round % 3 {
				name := names[random.IntN(len(names))]
				d.tensors[name] = reshaped(random, whole.tensors[name])
			}
			if round%2 == 0 {
				d.config = string(random.JSON([]byte(d.config)))
			}
			folder := d.save(t)
			if round%5 == 0 {
				damageHeader(t, random, filepath.Join(folder, singleFile))
			}
			decoded += exercise(t, folder)
			benchtest.Must(t, os.RemoveAll(folder))
		}
	}
	if decoded == 0 {
		t.Error("no layer decoded")
	}
}

const damageRounds = 120

func damageHeader(t *testing.T, random mutate.Mutator, path string) {
	t.Helper()
	content, err := os.ReadFile(path)
	benchtest.Must(t, err)
	end := 8 + binary.LittleEndian.Uint64(content)
	header := random.JSON(content[8:end])
	benchtest.Must(t, os.WriteFile(path, slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, content[end:]), 0o600))
}
