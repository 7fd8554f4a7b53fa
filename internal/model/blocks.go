package model

import "slices"

// terms are the named quantities that block formulas use. A family may override any of them.
var terms = map[string]formula{
	"layers":   layerCount,
	"heads":    queryHeads,
	"kvHeads":  `dividing(assume(num_key_value_heads, heads, "one for each query head"), heads)`,
	"headDim":  `assume(head_dim, hidden_size / heads, "hidden_size over num_attention_heads")`,
	"valueDim": `headDim`,
	// Gated attention doubles q_proj, which then also produces the output gate.
	"queryParts": `1`,
	// Some layers share an earlier layer's KV cache, or use their keys as values.
	"ownKeys":   `1`,
	"ownValues": `ownKeys`,
	"latent":    `has(kv_lora_rank)`,
	"indexed":   `1`,
	// attends is false in a layer whose attention is of another kind, or that has none.
	"attends": `1`,

	"dense":      `!sparse`,
	"denseWidth": `pick(expects(intermediate_size_mlp), intermediate_size_mlp, intermediate_size)`,
	"sparse": `anyExperts && pick(has(mlp_layer_types), entry(mlp_layer_types) != "dense",
		pick(has(moe_layers), listed(moe_layers), sparseByRule))`,
	"anyExperts": `pick(has(num_experts), or(num_experts, 0) > 0, expects(num_experts_per_tok) || expects(moe_intermediate_size))`,
	// decoder_sparse_step selects the last layer of each period, and moe_layer_freq the first.
	"sparseByRule": `layer >= leadingDense && (layer+1)%or(decoder_sparse_step, 1) == 0 && layer%or(moe_layer_freq, 1) == 0 &&
		!listed(mlp_only_layers)`,
	"leadingDense": `or(first_k_dense_replace, 0)`,
	"topK":         expertsPerToken,
	"experts":      `assume(num_experts, topK, "the number of experts per token")`,
	"expertInput":  hiddenSize,
	"expertWidth":  `pick(expects(moe_intermediate_size), moe_intermediate_size, intermediate_size)`,
	// Several shared experts are stored, and run, as one wide FFN.
	"sharedWidth":      `or(n_shared_experts, 0) * expertWidth`,
	"gatedSharedWidth": `or(shared_expert_intermediate_size, 0)`,

	"linearKeys":   `linear_num_key_heads * linear_key_head_dim`,
	"linearValues": `linear_num_value_heads * linear_value_head_dim`,
	"mambaWidth":   `mamba_num_heads * mamba_head_dim`,
}

// matrix is a linear layer with k inputs and n outputs, under its name within a decoder layer.
type matrix struct {
	name string
	k, n formula
}

// block is a set of matrices that a decoder layer has if a condition holds.
type block struct {
	when     formula
	matrices []matrix
	// routed says that each routed expert has its own copy of the matrices.
	routed bool
	// outside says that the matrices occur once in the decoder, outside its layers.
	outside bool
	// copies, if set, is the length of a ModuleList of each matrix, named name.0, name.1 and so on.
	copies formula
}

func when(condition formula, matrices ...matrix) []block {
	return []block{{when: condition, matrices: matrices}}
}

func attention(at string) []block {
	const grouped = "attends && !latent"
	return slices.Concat(
		when(grouped, matrix{at + ".q_proj", hiddenSize, "queryParts * heads * headDim"}),
		when(grouped+" && ownKeys", matrix{at + ".k_proj", hiddenSize, "kvHeads * headDim"}),
		when(grouped+" && ownValues", matrix{at + ".v_proj", hiddenSize, "kvHeads * valueDim"}),
		when(grouped, matrix{at + ".o_proj", "heads * valueDim", hiddenSize}),
	)
}

func gatedFFN(at string, input, width formula) []matrix {
	return []matrix{{at + ".gate_proj", input, width}, {at + ".up_proj", input, width}, {at + ".down_proj", width, input}}
}

func fusedGatedFFN(at string, width formula) []matrix {
	return []matrix{{at + ".gate_up_proj", hiddenSize, "2 * " + width}, {at + ".down_proj", width, hiddenSize}}
}

// plainFFN has no gate.
func plainFFN(at string, input, width formula) []matrix { return gatedFFN(at, input, width)[1:] }

func routedExperts(router string, expert []matrix) []block {
	return append(when("sparse", matrix{router, hiddenSize, "experts"}), block{when: "sparse", matrices: expert, routed: true})
}

func gatedExperts(at, router string) []block {
	return routedExperts(router, gatedFFN(at, "expertInput", "expertWidth"))
}

const latentQueries = "heads * (qk_nope_head_dim + qk_rope_head_dim)"

var (
	selfAttention  = attention("self_attn")
	fusedAttention = when("",
		matrix{"self_attn.qkv_proj", hiddenSize, "(heads + 2*kvHeads) * headDim"},
		matrix{"self_attn.o_proj", "heads * headDim", hiddenSize})

	latentAttention = slices.Concat(
		when("latent && or(q_lora_rank, 0) == 0", matrix{"self_attn.q_proj", hiddenSize, latentQueries}),
		when("latent && or(q_lora_rank, 0) > 0",
			matrix{"self_attn.q_a_proj", hiddenSize, "q_lora_rank"},
			matrix{"self_attn.q_b_proj", "q_lora_rank", latentQueries}),
		when("latent",
			matrix{"self_attn.kv_a_proj_with_mqa", hiddenSize, "kv_lora_rank + qk_rope_head_dim"},
			matrix{"self_attn.kv_b_proj", "kv_lora_rank", "heads * (qk_nope_head_dim + v_head_dim)"},
			matrix{"self_attn.o_proj", "heads * v_head_dim", hiddenSize}),
	)
	indexer = when("indexed",
		matrix{"self_attn.indexer.wq_b", "q_lora_rank", "index_n_heads * index_head_dim"},
		matrix{"self_attn.indexer.wk", hiddenSize, "index_head_dim"},
		matrix{"self_attn.indexer.weights_proj", hiddenSize, "index_n_heads"})

	// blockIndexer is MiniMax-M3's, which picks blocks of keys.
	blockIndexer = when("indexed",
		matrix{"self_attn.indexer.q_proj", hiddenSize, "index_n_heads * index_head_dim"},
		matrix{"self_attn.indexer.k_proj", hiddenSize, "index_head_dim"})

	// compressedAttention is DeepSeek V4's. Its o_a_proj is a grouped linear: o_groups matrices, each with its own
	// inputs.
	compressedAttention = slices.Concat(
		when("",
			matrix{"self_attn.q_a_proj", hiddenSize, "q_lora_rank"},
			matrix{"self_attn.q_b_proj", "q_lora_rank", "heads * head_dim"},
			matrix{"self_attn.kv_proj", hiddenSize, headDim},
			matrix{"self_attn.o_a_proj", "heads * head_dim / o_groups", "o_groups * o_lora_rank"},
			matrix{"self_attn.o_b_proj", "o_groups * o_lora_rank", hiddenSize}),
		when("compressed",
			matrix{"self_attn.compressor.kv_proj", hiddenSize, "pick(indexed, 2, 1) * head_dim"},
			matrix{"self_attn.compressor.gate_proj", hiddenSize, "pick(indexed, 2, 1) * head_dim"}),
		when("indexed",
			matrix{"self_attn.compressor.indexer.kv_proj", hiddenSize, "2 * index_head_dim"},
			matrix{"self_attn.compressor.indexer.gate_proj", hiddenSize, "2 * index_head_dim"},
			matrix{"self_attn.compressor.indexer.q_b_proj", "q_lora_rank", "index_n_heads * index_head_dim"},
			matrix{"self_attn.compressor.indexer.scorer.weights_proj", hiddenSize, "index_n_heads"}),
	)

	fusedDeltaNet = when("!attends",
		matrix{"linear_attn.in_proj_qkvz", hiddenSize, "2*linearKeys + 2*linearValues"},
		matrix{"linear_attn.in_proj_ba", hiddenSize, "2 * linear_num_value_heads"},
		matrix{"linear_attn.out_proj", "linearValues", hiddenSize})
	deltaNet = when("!attends",
		matrix{"linear_attn.in_proj_qkv", hiddenSize, "2*linearKeys + linearValues"},
		matrix{"linear_attn.in_proj_z", hiddenSize, "linearValues"},
		matrix{"linear_attn.in_proj_b", hiddenSize, "linear_num_value_heads"},
		matrix{"linear_attn.in_proj_a", hiddenSize, "linear_num_value_heads"},
		matrix{"linear_attn.out_proj", "linearValues", hiddenSize})

	denseFFN = when("dense", gatedFFN("mlp", hiddenSize, "denseWidth")...)
	fusedFFN = when("", fusedGatedFFN("mlp", innerSize)...)

	// feedForward is a dense FFN or experts, whichever the config's fields give a layer.
	feedForward = slices.Concat(
		denseFFN, gatedExperts("mlp.experts", "mlp.gate"),
		when("sparse && gatedSharedWidth > 0",
			append(gatedFFN("mlp.shared_expert", hiddenSize, "gatedSharedWidth"), matrix{"mlp.shared_expert_gate", hiddenSize, "1"})...),
		when("sparse && gatedSharedWidth == 0 && sharedWidth > 0", gatedFFN("mlp.shared_experts", hiddenSize, "sharedWidth")...),
	)

	// mixers are Nemotron-H's blocks. Each layer has only one: attention, Mamba, a dense FFN or experts.
	mixers = slices.Concat(
		attention("mixer"),
		when("mamba",
			matrix{"mixer.in_proj", hiddenSize, "2*mambaWidth + 2*n_groups*ssm_state_size + mamba_num_heads"},
			matrix{"mixer.out_proj", "mambaWidth", hiddenSize}),
		when("dense", plainFFN("mixer", hiddenSize, innerSize)...),
		routedExperts("mixer.gate", plainFFN("mixer.experts", "expertInput", expertSize)),
		when("sparse", plainFFN("mixer.shared_experts", hiddenSize, "moe_shared_expert_intermediate_size")...),
		when("sparse && has(moe_latent_size)",
			matrix{"mixer.fc1_latent_proj", hiddenSize, "moe_latent_size"},
			matrix{"mixer.fc2_latent_proj", "moe_latent_size", hiddenSize}),
	)

	perLayerInputs = []block{
		{when: "or(hidden_size_per_layer_input, 0) > 0", matrices: []matrix{
			{"per_layer_input_gate", hiddenSize, "hidden_size_per_layer_input"},
			{"per_layer_projection", "hidden_size_per_layer_input", hiddenSize},
		}},
		{when: "or(hidden_size_per_layer_input, 0) > 0", outside: true, matrices: []matrix{
			{"per_layer_model_projection", hiddenSize, "layers * hidden_size_per_layer_input"},
		}},
	}
	altUpAndLaurel = []block{
		{matrices: []matrix{
			{"altup.correction_coefs", "altup_num_inputs", "altup_num_inputs"},
			{"altup.prediction_coefs", "altup_num_inputs", "altup_num_inputs * altup_num_inputs"},
			{"altup.modality_router", hiddenSize, "altup_num_inputs"},
			{"laurel.linear_left", hiddenSize, "laurel_rank"},
			{"laurel.linear_right", "laurel_rank", hiddenSize},
		}},
		{outside: true, copies: "altup_num_inputs - 1", matrices: []matrix{
			{"altup_projections", hiddenSize, hiddenSize}, {"altup_unembed_projections", hiddenSize, hiddenSize},
		}},
	}
)
