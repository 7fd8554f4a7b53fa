package model

import "slices"

// The fields that are named in more than one place.
const (
	hiddenSize      = "hidden_size"
	layerCount      = "num_hidden_layers"
	queryHeads      = "num_attention_heads"
	kvHeads         = "num_key_value_heads"
	headDim         = "head_dim"
	innerSize       = "intermediate_size"
	expertSize      = "moe_intermediate_size"
	expertsPerToken = "num_experts_per_tok"
	sharedSize      = "shared_expert_intermediate_size"
	sharedExperts   = "n_shared_experts"
	leadingDense    = "first_k_dense_replace"
	denseSize       = "intermediate_size_mlp"
	vocabularySize  = "vocab_size"
	queryRank       = "q_lora_rank"
)

// family is how a model_type departs from Llama and Mixtral: attention in each layer, then a gated FFN or experts.
type family struct {
	// blocks, if set, replaces usualBlocks.
	blocks []block
	// terms override the package-level terms.
	terms map[string]formula
	// required lists fields that Llama may leave out, but whose absence means something else here.
	required []string
	// defaults holds the values that transformers leaves out of a text_config.
	defaults   map[string]int64
	activation string
	// keptFromFP8 lists the name suffixes of the layers that transformers keeps out of FP8, even if the quantization
	// config does not exclude them.
	keptFromFP8 []string
	storedNames spelling
	// nested maps a field to its older place, as "object.field".
	nested map[string]string
}

var usualBlocks = slices.Concat(selfAttention, latentAttention, feedForward)

func (f family) storedAs(names spelling) family {
	f.storedNames = names
	return f
}

func (f family) with(blocks ...[]block) family {
	f.blocks = slices.Concat(blocks...)
	return f
}

var (
	grouped      = family{required: []string{kvHeads}}
	ownHeadDim   = family{required: []string{kvHeads, headDim}}
	mixtral      = family{required: []string{kvHeads, expertsPerToken}}
	wideMixtral  = family{required: []string{kvHeads, headDim, expertsPerToken}}
	qwenMoE      = family{required: []string{kvHeads, expertsPerToken, expertSize}}
	glmMoE       = family{required: []string{kvHeads, expertsPerToken, expertSize, sharedExperts, leadingDense}}
	gemma2Shapes = map[string]int64{hiddenSize: 2304, innerSize: 9216, layerCount: 26, queryHeads: 8, kvHeads: 4, headDim: 256}

	deepSeekFields  = []string{expertsPerToken, expertSize, sharedExperts, leadingDense, queryRank}
	deepSeek        = family{required: deepSeekFields, terms: map[string]formula{"latent": "1"}}
	deepSeekIndexed = family{
		blocks: slices.Concat(latentAttention, indexer, feedForward), required: deepSeekFields, keptFromFP8: []string{"indexer.weights_proj"},
		terms: map[string]formula{
			"latent": "1",
			// A layer may reuse the tokens that an earlier layer's indexer selected.
			"indexed": `pick(has(indexer_types), entry(indexer_types) == "full" || entry(indexer_types) == "F",
				layer < indexOffset || (layer-indexOffset+1)%or(index_topk_freq, 1) == 0)`,
			"indexOffset": `pick(has(index_skip_topk_offset), or(index_skip_topk_offset, 0), 2)`,
		},
	}

	miniMaxM3 = family{
		blocks: slices.Concat(selfAttention, blockIndexer,
			when("dense", fusedGatedFFN("mlp", "dense_intermediate_size")...), gatedExperts("mlp.experts", "mlp.gate"),
			when("sparse", fusedGatedFFN("mlp.shared_experts", "shared_intermediate_size")...)),
		required: wideMixtral.required, storedNames: miniMaxM3Names,
		nested: map[string]string{
			"index_n_heads":         "sparse_attention_config.sparse_num_index_heads",
			"index_head_dim":        "sparse_attention_config.sparse_index_dim",
			"sparse_attention_freq": "sparse_attention_config.sparse_attention_freq",
		},
		terms: map[string]formula{
			"indexed": `pick(has(layer_types), entry(layer_types) == "minimax_m3_sparse",
				has(sparse_attention_freq) && entry(sparse_attention_freq) != "0")`,
			"sparse":      `pick(has(mlp_layer_types), entry(mlp_layer_types) == "sparse", !has(moe_layer_freq) || entry(moe_layer_freq) != "0")`,
			"expertWidth": innerSize,
		},
	}
	step = family{
		blocks:   slices.Concat(selfAttention, when("", matrix{"self_attn.g_proj", hiddenSize, "heads"}), feedForward),
		required: []string{kvHeads, headDim, expertsPerToken, expertSize}, storedNames: stepNames,
		nested: map[string]string{"num_sliding_attention_heads": "attention_other_setting.num_attention_heads"},
		terms: map[string]formula{
			"heads": `override(num_attention_heads, pick(has(layer_types) && entry(layer_types) == "sliding_attention",
				or(num_sliding_attention_heads, num_attention_heads), num_attention_heads))`,
			"sparse": `pick(has(mlp_layer_types), entry(mlp_layer_types) == "sparse",
				pick(has(moe_layers_enum), listed(moe_layers_enum), layer >= 3))`,
			"sharedWidth": "share_expert_dim",
		},
	}

	qwenHybridTerms = map[string]formula{
		"queryParts": "2",
		"attends": `pick(has(layer_types), oneOf(entry(layer_types), "full_attention", "linear_attention") == "full_attention",
			(layer+1)%assume(full_attention_interval, 4, "as in every Qwen with linear attention") == 0)`,
	}
	qwenHybrid    = family{required: ownHeadDim.required, terms: qwenHybridTerms}
	qwenHybridMoE = family{required: []string{kvHeads, headDim, expertsPerToken, expertSize, sharedSize}, terms: qwenHybridTerms}
)

const keysNotShared = `layer < layers-or(num_kv_shared_layers, 0)`

// families is a closed list because a config does not say whether its FFN has a gate, or what else its
// layers hold: GPT-NeoX has the same fields as Llama, and other shapes.
var families = map[string]family{
	"": {}, // written by hand

	"llama": {defaults: map[string]int64{hiddenSize: 4096, innerSize: 11008, layerCount: 32, queryHeads: 32}},
	"llama4": family{required: []string{kvHeads, headDim, expertsPerToken, denseSize}}.with(
		selfAttention, when("dense", gatedFFN("feed_forward", hiddenSize, denseSize)...),
		gatedExperts("feed_forward.experts", "feed_forward.router"),
		when("sparse", gatedFFN("feed_forward.shared_expert", hiddenSize, "expertWidth")...)),

	"mistral": {
		required: grouped.required,
		defaults: map[string]int64{hiddenSize: 4096, innerSize: 14336, layerCount: 32, queryHeads: 32, kvHeads: 8},
	},
	"ministral": grouped, "ministral3": ownHeadDim, "mixtral": mixtral.storedAs(mixtralNames), "mistral4": deepSeek,

	"qwen2": {
		required: grouped.required,
		defaults: map[string]int64{hiddenSize: 4096, innerSize: 22016, layerCount: 32, queryHeads: 32, kvHeads: 32},
	},
	"qwen2_vl": grouped, "qwen2_5_vl": grouped, "qwen3": ownHeadDim, "qwen3_vl": ownHeadDim,
	"qwen2_moe": {required: []string{kvHeads, expertsPerToken, expertSize, sharedSize}},
	"qwen3_moe": qwenMoE, "qwen3_vl_moe": qwenMoE,
	"qwen3_next":  qwenHybridMoE.with(selfAttention, fusedDeltaNet, feedForward),
	"qwen3_5":     qwenHybrid.with(selfAttention, deltaNet, feedForward),
	"qwen3_5_moe": qwenHybridMoE.with(selfAttention, deltaNet, feedForward),

	"gemma": {
		required: ownHeadDim.required, activation: "gelu-tanh",
		defaults: map[string]int64{hiddenSize: 3072, innerSize: 24576, layerCount: 28, queryHeads: 16, kvHeads: 16, headDim: 256},
	},
	"gemma2": {required: ownHeadDim.required, activation: "gelu-tanh", defaults: gemma2Shapes},
	"gemma3": {required: ownHeadDim.required, activation: "gelu-tanh", defaults: gemma2Shapes},
	"gemma3n": {
		blocks:   slices.Concat(selfAttention, denseFFN, perLayerInputs, altUpAndLaurel),
		required: []string{kvHeads, headDim, "num_kv_shared_layers", "hidden_size_per_layer_input"}, activation: "gelu-tanh",
		terms: map[string]formula{"ownKeys": keysNotShared, "denseWidth": "each(intermediate_size)"},
	},
	"gemma4": {
		blocks:   slices.Concat(selfAttention, denseFFN, gatedExperts("experts", "router.proj"), perLayerInputs),
		required: []string{kvHeads, headDim, "hidden_size_per_layer_input"}, activation: "gelu-tanh",
		terms: map[string]formula{
			"global":    `layer == layers-1 || pick(has(layer_types), entry(layer_types) == "full_attention", (layer+1)%6 == 0)`,
			"ownKeys":   keysNotShared,
			"ownValues": `ownKeys && !(global && on(attention_k_eq_v))`,
			"headDim": `pick(has(per_layer_config), override(head_dim, head_dim),
				pick(global, assume(global_head_dim, 512, "the default for Gemma 4"), head_dim))`,
			"kvHeads": `pick(has(per_layer_config), override(num_key_value_heads, num_key_value_heads),
				pick(global && on(attention_k_eq_v), or(num_global_key_value_heads, num_key_value_heads), num_key_value_heads))`,
			"dense":       "1",
			"denseWidth":  `pick(on(use_double_wide_mlp) && !ownKeys, 2*intermediate_size, intermediate_size)`,
			"sparse":      `on(enable_moe_block)`,
			"expertWidth": expertSize,
		},
	},

	"deepseek_v2": deepSeek, "deepseek_v3": deepSeek, "kimi_k2": deepSeek, "deepseek_v32": deepSeekIndexed,
	"deepseek_v4": {
		blocks: slices.Concat(compressedAttention, feedForward), required: []string{expertsPerToken, expertSize},
		keptFromFP8: []string{
			"compressor.kv_proj", "compressor.gate_proj", "indexer.kv_proj", "indexer.gate_proj", "weights_proj", "compressor.wkv", "compressor.wgate",
		},
		storedNames: deepSeekV4Names,
		terms: map[string]formula{
			"kind": `pick(has(layer_types),
				oneOf(entry(layer_types), "sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"),
				oneOf(entry(compress_ratios), "0", "4", "128"))`,
			"compressed":  `kind != "sliding_attention" && kind != "0"`,
			"indexed":     `kind == "compressed_sparse_attention" || kind == "4"`,
			"sparse":      "1",
			"sharedWidth": expertSize,
		},
	},

	"glm": ownHeadDim.with(selfAttention, fusedFFN), "glm4": ownHeadDim.with(selfAttention, fusedFFN),
	"glm4v": grouped.with(selfAttention, fusedFFN), "glm4_moe": glmMoE, "glm4v_moe": glmMoE, "glm_moe_dsa": deepSeekIndexed,
	"glm4_moe_lite": {
		required: []string{expertsPerToken, expertSize, sharedExperts, queryRank},
		terms:    map[string]formula{"latent": "1", "leadingDense": `pick(has(first_k_dense_replace), or(first_k_dense_replace, 0), 1)`},
	},

	"nemotron_h": {
		blocks: mixers, required: ownHeadDim.required,
		terms: map[string]formula{
			"layers": `pick(has(layers_block_type), length(layers_block_type), hybrid_override_pattern)`,
			"kind": `oneOf(entry(layers_block_type), "M", "mamba", "linear_attention", "*", "attention", "full_attention",
				"E", "moe", "-", "mlp")`,
			"mamba":       `kind == "M" || kind == "mamba" || kind == "linear_attention"`,
			"attends":     `kind == "*" || kind == "attention" || kind == "full_attention"`,
			"sparse":      `kind == "E" || kind == "moe"`,
			"dense":       `kind == "-" || kind == "mlp"`,
			"headDim":     `pick(has(attention_head_dim), attention_head_dim, head_dim)`,
			"expertInput": `or(moe_latent_size, hidden_size)`,
		},
	},

	"gpt_oss":    wideMixtral.with(selfAttention, denseFFN, gatedExperts("mlp.experts", "mlp.router")),
	"minimax_m2": wideMixtral.storedAs(mixtralNames),

	"minimax_m3_vl": miniMaxM3, "minimax_m3": miniMaxM3, "step3p5": step, "step3p7": step,
	"mimo_v2_flash": {
		blocks:   slices.Concat(selfAttention, denseFFN, gatedExperts("mlp.experts", "mlp.gate")),
		required: []string{kvHeads, headDim, expertsPerToken, expertSize},
		terms: map[string]formula{
			"sliding":  `pick(has(layer_types), entry(layer_types) == "sliding_attention", layer > 0 && (layer+1)%6 != 0)`,
			"kvHeads":  `pick(sliding, 2*num_key_value_heads, num_key_value_heads)`,
			"valueDim": "v_head_dim",
			"sparse":   `pick(has(mlp_layer_types), entry(mlp_layer_types) == "sparse", layer > 0)`,
		},
	},

	"phi3": family{}.with(fusedAttention, fusedFFN), "granite": {}, "cohere": {}, "cohere2": {}, "olmo": {}, "olmo2": {}, "olmo3": {},
	"phimoe":     mixtral.storedAs(mixtralNames).with(selfAttention, denseFFN, gatedExperts("mlp.experts", "mlp.router")),
	"granitemoe": mixtral.with(selfAttention, denseFFN, gatedExperts("block_sparse_moe.experts", "block_sparse_moe.router")),
	"olmoe":      mixtral, "smollm3": grouped, "exaone4": grouped, "stablelm": grouped, "seed_oss": ownHeadDim,
}
