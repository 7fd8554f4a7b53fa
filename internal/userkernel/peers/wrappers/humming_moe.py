# Humming's indexed GEMMs, and its kernel that activates and quantises, as its heuristics configure them. Its stream-K
# adds into the 16-bit output. Humming leaves the sort and the sum to the server, so each is one Triton kernel here.
#
# fp4bench workload: moe
# fp4bench precision: 16bit-sums
# fp4bench requires: compute_capability >= 80, weights != "16bit" && weights != "int8" && weights != "nvfp4", activation != "relu2", weights != "fp8-channel" || dtype == "bf16" && act_quant != "none", act_quant == "none" || act_quant == "int8-token" && weights == "int4" || act_quant == "fp8-token" || act_quant == "fp8-tensor" || act_quant == "fp8-block" && (group == 128 || weights == "fp8-channel" || weights == "mxfp4"), compute_capability >= 89 || act_quant == "none" || act_quant == "int8-token", hidden % 64 == 0 && inter % 64 == 0, hidden % min(group, hidden) == 0 && inter % min(group, inter) == 0, weights != "fp8" && act_quant != "fp8-block" || hidden % 128 == 0 && inter % 128 == 0
import json
from typing import Any

import torch
import triton
import triton.language as tl
from humming.forward import humming_forward, may_process_input
from humming.tune import get_heuristics_config

from humming_layer import make_layer, tensors_of

INDEXED = json.dumps({"gemm_type": "indexed"})
# CUDA expressions of gate and up.
GLUS = {
    "silu": "{gate} / (1.0f + __expf(-{gate})) * {up}",
    "gelu": "0.5f * a * (1.0f + erff(a * 0.70710678f)) * b",
    "gelu-tanh": "0.5f * a * (1.0f + tanhf(0.79788456f * (a + 0.044715f * a * a * a))) * b",
    "swigluoai": "{gate} / (1.0f + __expf(-{alpha}f * {gate})) * ({up} + 1.0f)",
}
GLUS["gpt-oss"] = GLUS["swigluoai"]


@triton.jit
def sort_kernel(
    ids: tl.tensor,
    sorted_pairs: tl.tensor,
    tile_experts: tl.tensor,
    padded_total: tl.tensor,
    PAIRS: tl.constexpr,
    BINS: tl.constexpr,
    TILE: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """Each program lists one expert's (token, slot) pairs, padded with PAIRS to whole tiles."""
    expert, lanes, bins = tl.program_id(0), tl.arange(0, CHUNK), tl.arange(0, BINS)
    counts = tl.zeros([BINS], tl.int32)
    for at in range(0, PAIRS, CHUNK):
        chunk = tl.load(ids + at + lanes, at + lanes < PAIRS, other=-1)
        counts += tl.histogram(tl.maximum(chunk, 0), BINS, mask=chunk >= 0)
    tiles = (counts + TILE - 1) // TILE
    first, own = tl.sum(tl.where(bins < expert, tiles, 0)), tl.sum(tl.where(bins == expert, tiles, 0))
    if expert == 0:
        tl.store(padded_total, tl.sum(tiles) * TILE)
    if own > 0:
        place = first * TILE
        for at in range(0, PAIRS, CHUNK):
            mine = (tl.load(ids + at + lanes, at + lanes < PAIRS, other=-1) == expert).to(tl.int32)
            tl.store(sorted_pairs + place + tl.cumsum(mine, 0) - 1, at + lanes, mine > 0)
            place += tl.sum(mine)
            tl.store(tile_experts + first + at + lanes, expert, at + lanes < own)
        tl.store(sorted_pairs + place + lanes, PAIRS, place + lanes < (first + own) * TILE)


@triton.jit
def sum_kernel(
    down: tl.tensor,
    ids: tl.tensor,
    shares: tl.tensor,
    output: tl.tensor,
    HIDDEN: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    token, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for slot in tl.static_range(TOP_K):
        pair = token * TOP_K + slot
        row = tl.load(down + pair * HIDDEN + columns, columns < HIDDEN).to(tl.float32)
        total += tl.where(tl.load(ids + pair) < 0, 0.0, tl.load(shares + pair) * row)
    tl.store(output + token * HIDDEN + columns, total, columns < HIDDEN)


def sort(ids: torch.Tensor, experts: int, tile: int) -> dict[str, torch.Tensor]:
    pairs = ids.numel()
    tiles = pairs // tile + min(experts, pairs)
    made = ids.new_empty(tiles * tile), ids.new_empty(tiles), ids.new_empty(1)
    bins, chunk = max(triton.next_power_of_2(experts), 32), min(max(triton.next_power_of_2(pairs), 256), 4096)
    sort_kernel[(experts,)](ids, *made, pairs, bins, tile, chunk, num_warps=min(max(chunk // 128, 4), 16))
    return dict(zip(("sorted_ids", "expert_ids", "num_tokens_padded"), made, strict=True))


def prepare(
    weights: str,
    act_quant: str,
    dtype: str,
    group: int,
    symmetric: str,
    hidden: int,
    inter: int,
    tokens: int,
    top_k: int,
    **given: torch.Tensor,
) -> dict[str, object]:
    gate, up, down = (
        {name.removeprefix(prefix): t for name, t in given.items() if name.startswith(prefix)}
        for prefix in ("gate_", "up_", "down_")
    )
    both = {
        name: torch.cat([gate[name], up[name]], dim=2 if weights == "int4" and name != "bias" else 1)
        for name in gate
    }
    made: dict[str, object] = {}
    for number, own, k in ("1", both, hidden), ("2", down, inter):
        layer = make_layer(own, weights, act_quant, dtype, k, group, symmetric)
        tuning = get_heuristics_config(layer.humming_config, shape_m=tokens * top_k, gemm_type="indexed")
        made |= {f"{name}_{number}": tensor for name, tensor in tensors_of(layer).items()}
        made[f"gemm_{number}"] = layer.humming_config, json.dumps(tuning), tuning["block_shape"][0]
    return made


def run(
    x: torch.Tensor,
    expert_ids: torch.Tensor,
    expert_weights: torch.Tensor,
    output: torch.Tensor,
    gemm_1: tuple[Any, str, int],
    gemm_2: tuple[Any, str, int],
    weight_1: torch.Tensor,
    weight_2: torch.Tensor,
    weight_scale_1: torch.Tensor,
    weight_scale_2: torch.Tensor,
    weight_scale_2_1: torch.Tensor | None,
    weight_scale_2_2: torch.Tensor | None,
    zero_point_1: torch.Tensor | None,
    zero_point_2: torch.Tensor | None,
    bias_1: torch.Tensor | None,
    bias_2: torch.Tensor | None,
    locks_1: torch.Tensor,
    top_k: int,
    activation: str,
    swiglu_limit: float,
    swiglu_alpha: float,
    x_global_scale: torch.Tensor | None = None,
    gated_global_scale: torch.Tensor | None = None,
) -> None:
    (config_1, tuning_1, tile_1), (config_2, tuning_2, tile_2) = gemm_1, gemm_2
    routes = {tile: sort(expert_ids, config_1.num_experts, tile) for tile in {tile_1, tile_2}}
    shared = {"locks": locks_1, "compute_config": INDEXED}
    first = weight_1, weight_scale_1, zero_point_1, bias_1, weight_scale_2_1
    both = humming_forward(
        config_1,
        x,
        *first,
        input_scale=x_global_scale,
        top_k=top_k,
        tuning_config=tuning_1,
        **routes[tile_1],
        **shared,
    )
    gate, up = "a", "b"
    if swiglu_limit:
        gate, up = f"fminf(a, {swiglu_limit}f)", f"fminf(fmaxf(b, -{swiglu_limit}f), {swiglu_limit}f)"
    glu = GLUS[activation].format(gate=gate, up=up, alpha=swiglu_alpha)
    gated, block_scales, row_scales = may_process_input(
        config_2, both, token_scales=gated_global_scale, activation_type="binary_split", activation_impl=glu
    )
    second = weight_2, weight_scale_2, zero_point_2, bias_2, weight_scale_2_2
    scales = row_scales if block_scales is None else block_scales
    down = humming_forward(
        config_2, gated, *second, input_scale=scales, tuning_config=tuning_2, **routes[tile_2], **shared
    )
    tokens, hidden = x.shape
    sum_kernel[tokens, triton.cdiv(hidden, 1024)](
        down, expert_ids, expert_weights, output, hidden, top_k, 1024
    )
