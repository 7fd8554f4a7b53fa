package model

import (
	"fmt"
	"strings"
	"testing"
)

func TestEachLibrarysActivations(t *testing.T) {
	inputs := func(fields string) string {
		return `{"config_groups": {"g": {"weights": {"num_bits": 8, "strategy": "channel"}, "input_activations": {` + fields + `}}}}`
	}
	const (
		fp8       = `{"quant_method": "fp8", "weight_block_size": [128, 128]`
		autoRound = `{"quant_method": "auto-round", "bits": 4, "group_size": 32, "sym": true, `
		float8    = `"type": "float", "num_bits": 8, `
	)
	for config, want := range map[string]string{
		inputs(``):               "int8 none",
		inputs(`"num_bits": 16`): "int8 none",
		inputs(`"strategy": "token", "dynamic": true`):                                       "int8 int8-token",
		inputs(`"strategy": "token", "dynamic": true, "symmetric": false`):                   "int8 dynamic asymmetric int8 per token",
		inputs(`"strategy": "tensor", "dynamic": false`):                                     "int8 static int8 per tensor",
		inputs(`"strategy": "block"`):                                                        `int8 the strategy "block"`,
		inputs(float8 + `"dynamic": false`):                                                  "int8 fp8-tensor",
		inputs(float8 + `"strategy": "tensor", "dynamic": true`):                             "int8 dynamic fp8 per tensor",
		inputs(float8 + `"group_size": 64, "dynamic": true`):                                 "int8 dynamic fp8 in groups of 64",
		inputs(float8 + `"group_size": 32, "dynamic": true, "scale_dtype": "torch.float32"`): "int8 dynamic fp8 in groups of 32",
		inputs(float8 + `"group_size": 128, "dynamic": true, "scale_dtype": "torch.uint8"`):  "int8 fp8-block with scale_dtype uint8",
		inputs(`"strategy": "group", "dynamic": true`):                                       "input_activations.group_size is missing",
		`{"config_groups": {"g": {"input_activations": {"num_bits": 8}}}}`:                   "16bit none",

		`{"quant_algo": "FP8"}`:                       "fp8 fp8-tensor",
		`{"quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"}`: "fp8-channel fp8-token",
		`{"quant_algo": "FP8_PB_WO"}`:                 "fp8 none",
		`{"quant_algo": "FP8_BLOCK_SCALES"}`:          "fp8 fp8-block",
		`{"quant_algo": "MXFP8"}`:                     "mxfp8 mxfp8",
		`{"quant_algo": "NVFP4"}`:                     "nvfp4 nvfp4",
		`{"quant_algo": "W4A16_NVFP4"}`:               "nvfp4 none",
		`{"quant_algo": "W4A8_MXFP4_FP8"}`:            "mxfp4 fp8-tensor",
		`{"quant_algo": "W4A8_AWQ"}`:                  "int4 fp8-tensor",
		`{"quant_algo": "W8A8_SQ_PER_CHANNEL"}`:       "int8 static int8 per tensor",
		`{"quant_algo": "MIXED_PRECISION", "quantized_layers": {"model.layers.1.mlp": {"quant_algo": "MXFP4"}}}`: "mxfp4 mxfp4",

		fp8 + `, "activation_scheme": "dynamic", "scale_fmt": "ue8m0"}`: "fp8 fp8-block-ue8m0",
		`{"quant_method": "fp8", "scale_fmt": "ue8m0"}`:                 "fp8 fp8-token with scale_fmt ue8m0",
		fp8 + `, "activation_scheme": "dynamic", "scale_fmt": "float"}`: "fp8 fp8-block",
		fp8 + `}`:                                                  "fp8 fp8-block",
		fp8 + `, "expert_dtype": "fp4"}`:                           "mxfp4 fp8-block",
		fp8 + `, "activation_scheme": "static"}`:                   "fp8 fp8-tensor",
		fp8 + `, "activation_scheme": "other"}`:                    `fp8 the activation_scheme "other"`,
		fp8 + `, "weight_scale_method": "block"}`:                  "fp8 none",
		fp8 + `, "activation_scheme": "dynamic", "act_bits": 16}`:  "fp8 none",
		`{"quant_method": "fp8", "weight_block_size": [64, 64]}`:   "fp8 dynamic fp8 in groups of 64",
		`{"quant_method": "fp8", "activation_scheme": "dynamic"}`:  "fp8 fp8-token",
		`{"quant_method": "fbgemm_fp8", "activation_scale_ub": 9}`: "fp8-channel fp8-token with activation_scale_ub",
		`{"quant_method": "fbgemm_fp8"}`:                           "fp8-channel fp8-token with activation_scale_ub",
		`{"quant_method": "mxfp4"}`:                                "mxfp4 none",

		autoRound + `"act_bits": 16}`:                                            "int4 none",
		autoRound + `"act_bits": 8, "act_group_size": -1}`:                       "int4 int8-token",
		autoRound + `"act_bits": 8}`:                                             "int4 dynamic int8 in groups of 32",
		autoRound + `"data_type": "mx_fp", "act_bits": 8}`:                       "mxfp4 mxfp8",
		autoRound + `"act_bits": 8, "extra_config": {".*up": {"act_bits": 16}}}`: "int4 none",
		autoRound + `"data_type": "nv_fp", "act_bits": 4, "act_group_size": 16, "act_data_type": "nv_fp4_with_static_gs"}`: "nvfp4 nvfp4",
		`{"quant_method": "gptq", "bits": 4, "activation": {"bits": 8}}`:                                                   "int4 quantization_config.activation says",
	} {
		q := mustLoad(t, fmt.Sprintf(`{"quantization_config": %s}`, config)).Quantization()
		f := q.FormatOf("model.layers.1.mlp.experts.0.up_proj")
		got := f.Flag() + " " + f.ActQuant.Flag()
		if q.Err() != nil && strings.Contains(q.Err().Error(), want) {
			continue
		}
		if got != want || q.Err() != nil {
			t.Errorf("%s: got %s and %v, want %s", config, got, q.Err(), want)
		}
		if isKnown := strings.Count(want, " ") == 1; isKnown != (f.CheckActivations() == nil) {
			t.Errorf("%s: the check gives %v", config, f.CheckActivations())
		}
	}
}
