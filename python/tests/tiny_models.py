"""Shrinks the default config of any of transformers' model types, and compares such models."""

import re

import torch
import transformers

from fp4bench.torch import Experts, Linear

LAYERS = 4
# The first pattern that matches a field's name gives its value.
SIZES = {
    r"(num_hidden|num|n|decoder|encoder|num_decoder|num_encoder)_layers?|depth|num_blocks": LAYERS,
    r".*vocab_size.*": 512,
    r"hidden_size_per_layer_input|.*lora_rank|.*time_step_rank|.*chunk_size|.*d_state|.*state_size": 16,
    r"hidden_size|d_model|n_embd|n_embed|emb_dim|embed_dim|embedding_(size|dim)|word_embed_proj_dim": 128,
    r"lru_width|attention_hidden_size|d_embed": 128,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size).*|d_ff|dff|n_inner|d_inner|dim_ff": 64,
    r"(mamba_n_heads|mamba_num_heads|n_mamba_heads)": 8,
    r".*(key_value|kv)_heads|.*attention_heads|n_heads?|num_heads|.*n_heads|linear_num_\w+_heads": 4,
    r"qk_(rope|nope)_head_dim|rotary_dim": 16,
    r".*head_dim|mamba_d_head|mamba_headdim|kv_channels|d_head|dim_head": 32,
    # Every expert is chosen, as a rounding could otherwise choose another.
    r"(moe_)?(num|n)_(local_|routed_)?experts|num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts|moe_top_k": 4,
    r"n_groups?|topk_group|mamba_n_groups|first_k_dense_replace|num_dense_layers": 1,
    r"max_position_embeddings|n_positions": 256,
    r"num_kv_shared_layers": 0,
    # These make the layers' outputs large enough to show in the logits, and to meet the clamp.
    r"initializer_range|init_std": 0.08,
    r"swiglu_limit": 1.0,
    r"rescale_every": 1,
}
# Some defaults leave these None, and no model can be built so.
REQUIRED = r"head_dim|num_key_value_heads|n_\w+_experts|num_experts_per_tok|moe_intermediate_size|first_k_dense_replace"
OWN_FIELDS = {
    "xmod": {"default_language": "en_XX"},
    "gpt_neo": {"attention_layers": ["global", "local"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": {"attn_layer_indices": [1]},
    "dots1": {"n_shared_experts": 1},
    "falcon_h1": {"mamba_d_ssm": 256},
    "mimo_v2_flash": {"num_key_value_heads": 2},
    "qwen4_exp": {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "qwen4_exp_text": {"indexer_budget": 64, "indexer_compress_ratio": 4},
    "reformer": {"is_decoder": True, "axial_pos_embds": False},
    "zamba2": {"attention_hidden_size": 256, "attention_head_dim": 64, "mamba_headdim": 32},
    "mamba2": {"num_heads": 8},
}


def shrink(config):
    fields = vars(config)
    layers = fields.get("num_hidden_layers")
    for name, value in list(fields.items()):
        size = next((size for pattern, size in SIZES.items() if re.fullmatch(pattern, name)), None)
        if isinstance(value, transformers.PreTrainedConfig):
            shrink(value)
        elif size is not None and type(value) in (int, float):
            fields[name] = size
        elif size is None and name.endswith("token_id") and type(value) is int:
            fields[name] = min(value, 500)
        elif isinstance(value, list) and layers and len(value) == layers > LAYERS:
            # One layer of each kind, as far as they fit.
            kinds = [kind for i, kind in enumerate(value) if kind not in value[:i]]
            fields[name] = (kinds + value[-1:] * LAYERS)[:LAYERS] if size is None else [size] * LAYERS
        elif value is None and size is not None and re.fullmatch(REQUIRED, name):
            fields[name] = size
    if fields.get("qk_rope_head_dim") and fields.get("head_dim"):  # under MLA, RoPE's tables go by head_dim
        fields["head_dim"] = fields["qk_rope_head_dim"]
    return config


def tiny_config(model_type):
    config = shrink(transformers.AutoConfig.for_model(model_type))
    vars(config.get_text_config()).update(OWN_FIELDS.get(model_type, {}), use_cache=False)
    return config


def small_model(model_type, **fields):
    """One layer in bf16, whose widths are whole groups of 128."""
    config = tiny_config(model_type)
    sizes = {"num_hidden_layers": 1, "intermediate_size": 256, "moe_intermediate_size": 128, "n_inner": 128}
    for name, value in (
        {name: size for name, size in sizes.items() if hasattr(config, name)} | fields
    ).items():
        setattr(config, name, value)
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:1]
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(std=0.1)
    return model


def tokens(device):
    return torch.randint(3, 256, (2, 16), device=device)


def packed_layers(model):
    return {path: module for path, module in model.named_modules() if isinstance(module, Linear | Experts)}


def error(got, want):
    """The median over tokens, as sparse attention may choose other keys for a few."""
    return float(((got.double() - want.double()).norm(dim=-1) / want.double().norm(dim=-1)).median())
