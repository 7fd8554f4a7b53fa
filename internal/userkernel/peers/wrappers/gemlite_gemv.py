# GemLite's Triton kernels, with its default autotuning and the configurations that it ships. Its split-K adds
# atomically into the 16-bit output, and beside FP8 activations it rounds integer weights to FP8.
# Its NVFP4 kernel does not compile for Hopper.
#
# fp4bench workload: gemv
# fp4bench precision: 16bit-sums, 8bit-weights
# fp4bench requires: compute_capability >= 80, (weights == "int2" || weights == "int4") && (act_quant == "none" || act_quant == "fp8-token") || weights == "int8" && (act_quant == "none" || act_quant == "int8-token" && symmetric == "yes" && group >= k) || weights == "fp8-channel" && (act_quant == "none" || act_quant == "fp8-token") || weights == "fp8" && act_quant == "fp8-block" || (weights == "mxfp4" || weights == "mxfp8") && (act_quant == "none" || act_quant == "fp8-token" || act_quant == "mxfp8") || weights == "mxfp4" && act_quant == "mxfp4", compute_capability >= 89 || act_quant == "int8-token" || act_quant == "none" && (bits < 8 || weights == "int8"), k % 128 == 0 && k % min(group, k) == 0
import torch
from gemlite import DType, GemLiteLinear, forward_functional, helper

from unpacking import unpack


def integer_layer(
    given: dict[str, torch.Tensor], act_quant: str, bits: int, k: int, group: int, symmetric: bool
) -> GemLiteLinear:
    codes, scales = unpack(given["qweight"], bits, k), given["scales"].T.contiguous()
    zeros = unpack(given["qzeros"], bits, scales.shape[1]).to(scales.dtype)
    options = {"device": codes.device, "dtype": scales.dtype}
    if bits == 8 and symmetric and group == k:
        kind = helper.A16W8_INT8 if act_quant == "none" else helper.A8W8_INT8_dynamic
        return kind(**options).from_weights((codes ^ 128).view(torch.int8), scales=scales)
    if act_quant != "none":
        return helper.A8Wn_HQQ_INT_dynamic(W_nbits=bits, **options).from_weights(codes, scales, zeros)
    dtype = DType.FP16 if scales.dtype == torch.float16 else DType.BF16
    layer = GemLiteLinear(bits, group, k, len(codes), input_dtype=dtype, output_dtype=dtype)
    return layer.pack(codes, scales, 2 ** (bits - 1) if symmetric else zeros)


def float_layer(given: dict[str, torch.Tensor], weights: str, act_quant: str, dtype: str) -> GemLiteLinear:
    codes, scales = given["codes"], given["scales"]
    options = {"device": codes.device, "dtype": torch.float16 if dtype == "f16" else torch.bfloat16}
    if weights in ("fp8", "fp8-channel") and act_quant == "none":
        return helper.A16W8_FP8(**options).from_weights(codes, scales=scales)
    if weights in ("fp8", "fp8-channel"):
        return helper.A8W8_FP8_dynamic(block_quant=weights == "fp8", **options).from_weights(
            codes, scales=scales
        )
    bits, scales = 4 if weights == "mxfp4" else 8, scales.view(torch.float8_e8m0fnu)
    if act_quant == "none":
        kind = helper.A16Wn_MXFP(W_nbits=bits, **options)
    elif act_quant == "mxfp4":
        kind = helper.A4W4_MXFP_dynamic(**options)
    else:
        kind = helper.A8Wn_MXFP_dynamic(W_nbits=bits, post_scale=act_quant == "fp8-token", **options)
    return kind.from_packed_weights(codes, scales=scales)


def prepare(
    weights: str,
    act_quant: str,
    dtype: str,
    bits: int,
    k: int,
    group: int,
    symmetric: str,
    **given: torch.Tensor,
) -> dict[str, object]:
    if "qweight" in given:
        layer = integer_layer(given, act_quant, bits, k, min(group, k), symmetric == "yes")
    else:
        layer = float_layer(given, weights, act_quant, dtype)
    tensors = zip(("weight", "scale", "zero", "meta_scale"), layer.get_tensor_args(), strict=True)
    return {name: tensor.data for name, tensor in tensors} | {"meta": layer.get_meta_args()}


def run(
    a: torch.Tensor,
    weight: torch.Tensor,
    scale: torch.Tensor,
    zero: torch.Tensor,
    meta_scale: torch.Tensor,
    meta: list[int],
) -> torch.Tensor:
    return forward_functional(a, None, [weight, scale, zero, meta_scale], meta)
