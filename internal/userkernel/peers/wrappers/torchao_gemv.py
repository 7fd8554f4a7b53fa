# torchao's quantised tensors in a linear layer, compiled as its documents recommend. They are built from the case's
# own codes and scales, where quantize_ would choose others, and quantise the activations themselves.
#
# fp4bench workload: gemv
# fp4bench requires: compute_capability >= 80, dtype == "bf16", act_quant == "none" && (weights == "int4" || weights == "int8" || weights == "fp8" || weights == "fp8-channel") || weights == "fp8-channel" && act_quant == "fp8-token" || weights == "fp8" && act_quant == "fp8-block" || weights == "int8" && act_quant == "int8-token", weights != "int4" || group <= 256 && k % 1024 == 0 && data == "", weights != "int8" || symmetric == "yes" && (group >= k || act_quant == "none" && k % group == 0), weights != "fp8" || k % 128 == 0 && n % 128 == 0, weights == "int4" || weights == "int8" || compute_capability >= 89, k % 16 == 0 && n % 16 == 0
from collections.abc import Callable
from functools import partial

import torch
from torchao.float8.inference import Float8MMConfig
from torchao.quantization import Float8Tensor, Int4TilePackedTo4dTensor, Int8Tensor, PerBlock, PerRow
from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs, QuantizeTensorToInt8Kwargs
from torchao.quantization.utils import recommended_inductor_config_setter

from tinygemm import pack_int4
from unpacking import unpack

recommended_inductor_config_setter()


def prepare(
    weights: str, act_quant: str, k: int, n: int, group: int, **given: torch.Tensor
) -> dict[str, object]:
    if weights == "int4":
        qdata, scale = pack_int4(given["qweight"], given["scales"], given["qzeros"], k)
        wrap = partial(Int4TilePackedTo4dTensor, block_size=[1, group], shape=torch.Size([n, k]))
    elif weights == "int8":
        qdata = (unpack(given["qweight"], 8, k) ^ 128).view(torch.int8)
        scale = given["scales"].T.float().contiguous()
        quantiser = None if act_quant == "none" else QuantizeTensorToInt8Kwargs(PerRow())
        wrap = partial(
            Int8Tensor, block_size=[1, min(group, k)], dtype=torch.bfloat16, act_quant_kwargs=quantiser
        )
    else:
        qdata, scale = given["codes"], given["scales"]
        # Without a lower bound, a block of zeros would give NaN.
        quantiser = QuantizeTensorToFloat8Kwargs(
            granularity=PerBlock([1, 128]) if weights == "fp8" else PerRow(), hp_value_lb=1e-12
        )
        wrap = partial(
            Float8Tensor,
            block_size=[128, 128] if weights == "fp8" else [1, k],
            mm_config=Float8MMConfig(use_fast_accum=True),
            act_quant_kwargs=None if act_quant == "none" else quantiser,
            dtype=torch.bfloat16,
        )
    return {"qdata": qdata, "scale": scale, "wrap": wrap}


@torch.compile(mode="max-autotune-no-cudagraphs", fullgraph=True)
def linear(a: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.linear(a, weight)


def run(
    a: torch.Tensor, qdata: torch.Tensor, scale: torch.Tensor, wrap: Callable[..., torch.Tensor]
) -> torch.Tensor:
    return linear(a, wrap(qdata, scale))
