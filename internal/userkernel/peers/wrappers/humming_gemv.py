# Humming's GEMM and activation quantiser, in the configuration that its heuristics choose for the batch. Its stream-K
# adds into the 16-bit output. It takes block scales in either layout, so both are tried.
#
# fp4bench workload: gemv
# fp4bench precision: 16bit-sums
# fp4bench requires: compute_capability >= 80, weights != "16bit", act_quant == "none" || act_quant == "int8-token" && (weights == "int2" || weights == "int4" || weights == "int8" && symmetric == "yes") || (act_quant == "fp8-token" || act_quant == "fp8-tensor") && weights != "int8" && weights != "nvfp4" || act_quant == "fp8-block" && weights != "int8" && (group == 128 || weights == "fp8-channel" || weights == "mxfp4"), compute_capability >= 89 || act_quant == "none" || act_quant == "int8-token", k % 64 == 0 && n % 64 == 0 && k % min(group, k) == 0, weights != "fp8" || n % 128 == 0, M_MAJOR_SCALES == "False" || act_quant == "fp8-block"
# fp4bench sweep: M_MAJOR_SCALES=False,True
import json
from collections.abc import Callable
from functools import partial

import torch
from humming.forward import humming_forward
from humming.tune import get_heuristics_config

from humming_layer import make_layer, tensors_of


def prepare(
    weights: str,
    act_quant: str,
    dtype: str,
    k: int,
    group: int,
    symmetric: str,
    batch: int,
    M_MAJOR_SCALES: bool,
    **given: torch.Tensor,
) -> dict[str, object]:
    layer = make_layer(given, weights, act_quant, dtype, k, group, symmetric)
    compute = {"gemm_type": "dense", "use_m_major_input_scale": M_MAJOR_SCALES}
    # Left to itself it chooses the same, but first compiles a kernel for every other batch size.
    tuning = get_heuristics_config(layer.humming_config, shape_m=batch, **compute)
    configs = {"compute_config": json.dumps(compute), "tuning_config": json.dumps(tuning)}
    return {**tensors_of(layer), "forward": partial(humming_forward, layer.humming_config, **configs)}


def run(
    a: torch.Tensor,
    forward: Callable[..., torch.Tensor],
    weight: torch.Tensor,
    weight_scale: torch.Tensor,
    weight_scale_2: torch.Tensor | None,
    zero_point: torch.Tensor | None,
    locks: torch.Tensor,
    a_global_scale: torch.Tensor | None = None,
) -> torch.Tensor:
    return forward(
        a, weight, weight_scale, zero_point, None, weight_scale_2, input_scale=a_global_scale, locks=locks
    )
