package model

import "regexp"

// The fields of each library's config classes. Each is applied by a rule, or checked against the tensors, or leaves
// the stored weights' values alone: it steers calibration, picks a runtime kernel, or quantises only attention
// or the KV cache. Left out on purpose are rotations, adapters, low-rank terms and output quantisation.

var commonFields = anyValue(`quant_method modules_to_not_convert ignored_layers dequantize`)

// GPTQ, AWQ and AutoRound export one another's formats, and leave their own fields in the config.
var (
	gptqCalibration = anyValue(`damp_percent damp_auto_increment true_sequential static_groups act_group_aware mse hessian gptaq foem
		fallback failsafe smooth smoother preprocessors mock_quantization v2 v2_alpha v2_memory_device scale_search_chunked_activations`)
	gptqModelFields = anyValue(`meta method lm_head activation device telemetry pack_impl offload_to_disk offload_to_disk_path
		parallel_packing calibration_data_device auto_forward_data_parallel vram_strategy dense_vram_strategy
		dense_vram_strategy_devices moe_vram_strategy moe_vram_strategy_devices gc_mode wait_for_submodule_finalizers moe`)
	// The fields of transformers, Optimum, AutoGPTQ and AutoAWQ.
	loaderFields = anyValue(`tokenizer dataset batch_size model_seqlen pad_token_id max_input_length cache_block_outputs
		block_name_to_quantize module_name_preceding_first_block modules_in_block_to_quantize use_cuda_fp16 use_exllama
		disable_exllama exllama_config do_fuse fuse_max_seq_len modules_to_fuse model_name_or_path model_file_base_name`)
	autoRoundFields = anyValue(`autoround_version provider amp enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input
		use_quant_input gradient_accumulate_steps iters lr minmax_lr low_gpu_mem_usage nsamples n_samples seqlen train_bs
		quant_block_list to_quant_block_names supported_types scale_dtype static_attention_dtype static_kv_dtype
		static_attention_granularity static_kv_granularity attention_input_activations`)

	// The fields that a per-layer override may set.
	layerFields = merged(gptqCalibration, anyValue(`bits w_bit group_size q_group_size sym zero_point desc_act
		act_bits act_group_size act_sym act_data_type act_dynamic`), schema{
		"data_type": oneOf("int int_sym int_asym float fp fp8 mx_fp mx_fp4 mx_fp8 mx_fp_rceil mx_fp4_rceil mx_fp8_rceil nv_fp nv_fp4"),
	})
	integerSchema = merged(commonFields, layerFields, gptqModelFields, loaderFields, autoRoundFields, anyValue(`backend`), schema{
		"format": integerPacking, "checkpoint_format": integerPacking, "version": integerPacking, "pack_dtype": oneOf("int32 torch.int32"),
		"packing_format": oneOf("auto_round auto_round:auto_gptq auto_round:auto_awq auto_round:gptqmodel auto_round:llm_compressor"),
		"dynamic":        layerFields.eachMember, "extra_config": layerFields.eachMember,
	})
	integerPacking = oneOf("gptq gptq_v2 gemm")
)

var (
	e4m3           = oneOf("e4m3 float8_e4m3 float8_e4m3fn fp8")
	fp8LayerFields = merged(anyValue(`bits group_size sym smooth smoother`), schema{
		"fmt": e4m3, "format": e4m3, "weight_scale_method": oneOf("tensor row block"), "weight_scale_semantics": oneOf("inverse"),
	})
	fp8Schema = merged(commonFields, fp8LayerFields, gptqModelFields, autoRoundFields,
		anyValue(`weight_block_size activation_scheme activation_scale_ub modules_to_convert kv_cache_scheme
			act_bits act_group_size act_sym act_data_type act_dynamic block_name_to_quantize`), schema{
			"checkpoint_format": e4m3, "scale_fmt": oneOf("float ue8m0"), "expert_dtype": oneOf("fp8 fp4"), "data_type": oneOf("fp fp8"),
			"pack_dtype": oneOf("int32"), "dynamic": fp8LayerFields.eachMember,
		})
)

var (
	quantizationArgs = merged(anyValue(`num_bits symmetric group_size block_structure scale_dtype zp_dtype observer observer_kwargs`), schema{
		"type": oneOf("int float"), "strategy": oneOf("tensor channel group block token tensor_group"),
		"actorder": oneOf("weight static group dynamic true"),
	})
	compressionFormat = oneOf(`dense fakequant int-quantized float-quantized naive-quantized pack-quantized mixed-precision
		nvfp4-pack-quantized mxfp4-pack-quantized mxfp8-quantized`)
	configGroup = merged(anyValue(`targets`), schema{
		"format": compressionFormat, "weights": quantizationArgs.nested, "input_activations": merged(quantizationArgs, anyValue(`dynamic`)).nested,
	})
	// A transform at these locations is fused into the stored weights, or applies inside attention.
	transformArgs   = merged(anyValue(`targets ignore inverse`), schema{"location": oneOf("weight_input weight_output q_attn k_cache")})
	transformScheme = merged(anyValue(`type randomize requires_grad head_dim block_size precision`), schema{"apply": transformArgs.eachMember})
	sparsityConfig  = merged(anyValue(`targets ignore global_sparsity sparsity_structure registry_requires_subclass`), schema{"format": oneOf("dense")})

	compressedTensorsSchema = merged(commonFields, anyValue(`version ignore kv_cache_scheme quantization_status global_compression_ratio
		run_compressed use_optimized_inference provider attention_input_activations`), schema{
		"format": compressionFormat, "config_groups": configGroup.eachMember, "sparsity_config": sparsityConfig.nested,
		"transform_config": schema{"config_groups": transformScheme.eachMember}.nested,
	})
)

var (
	// pre_quant_scale only says that a layer may have a tensor of that name. Otherwise the scale is fused into the
	// preceding layer.
	modelOptLayerFields = merged(anyValue(`group_size pre_quant_scale`), schema{
		"quant_algo": oneOf(`mixed_precision fp8 fp8_per_channel_per_token fp8_pb_wo fp8_pb_real fp8_block_scales mxfp8 w8a16
			w8a8_sq_per_channel int4_awq w4a16_awq w4a8_awq nvfp4 nvfp4_awq w4a16_nvfp4 w4a8_nvfp4_fp8 mxfp4 w4a16_mxfp4 w4a8_mxfp4_fp8`),
	})
	// ModelOpt keeps the fields of a block FP8 model whose experts it requantised.
	modelOptSchema = merged(fp8Schema, modelOptLayerFields, anyValue(`producer exclude_modules ignore kv_cache_quant_algo
		kv_cache_quantized_layers kv_cache_schema_version kv_cache_deployment_supported`), schema{
		"quantized_layers": modelOptLayerFields.eachMember, "config_groups": merged(configGroup, modelOptLayerFields).eachMember,
	})
)

// schemas has every method but MLX, whose fields are the names of layers.
var schemas = map[string]schema{
	GPTQ: integerSchema, AWQ: integerSchema, AutoRound: integerSchema, FP8: fp8Schema, fbgemmFP8: fp8Schema,
	CompressedTensors: compressedTensorsSchema, ModelOpt: modelOptSchema, MXFP4: commonFields,
	BitsAndBytes: merged(commonFields, anyValue(`load_in_4bit load_in_8bit _load_in_4bit _load_in_8bit llm_int8_threshold llm_int8_skip_modules
		llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight bnb_4bit_compute_dtype bnb_4bit_quant_type bnb_4bit_use_double_quant
		bnb_4bit_quant_storage`)),
}

var layerName = regexp.MustCompile(`\.|^lm_head$`)

func mlxSchema(quantConfig object) schema {
	layer := anyValue(`bits group_size mode`)
	s := merged(layer)
	for name, value := range quantConfig.fields {
		switch {
		case !layerName.MatchString(name):
		case value == true:
			s[name] = oneOf("true")
		default:
			s[name] = layer.nested
		}
	}
	return s
}
