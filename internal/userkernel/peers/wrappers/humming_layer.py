import torch
from humming.layer import HummingLayer

from unpacking import unpack

WEIGHT_CONFIGS: dict[str, dict[str, object]] = {
    "nvfp4": {"dtype": "float4e2m1", "group_size": 16, "scale_dtype": "float8e4m3"},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "mxfp8": {"dtype": "float8e4m3", "group_size": 32, "scale_dtype": "float8e8m0"},
    "fp8": {"dtype": "float8e4m3", "group_size": 128, "group_size_n": 128},
    "fp8-channel": {"dtype": "float8e4m3"},
}
INPUT_CONFIGS: dict[str, dict[str, object]] = {
    "none": {},
    "fp8-token": {"dtype": "float8e4m3"},
    "fp8-block": {"dtype": "float8e4m3", "group_size": 128},
    "fp8-tensor": {"dtype": "float8e4m3", "quant_mode": "static_tensor"},
    "int8-token": {"dtype": "int8"},
}


def make_layer(
    given: dict[str, torch.Tensor],
    weights: str,
    act_quant: str,
    dtype: str,
    k: int,
    group: int,
    symmetric: str,
) -> HummingLayer:
    """Repacks one matrix, or one for each expert. An nvfp4 global scale may be one for each output."""
    scales = given["scales"]
    if "qweight" in given:
        bits, has_zeros = int(weights.removeprefix("int")), symmetric == "no"
        config = {"dtype": weights, "group_size": group if group < k else 0, "has_zero_point": has_zeros}
        zeros = unpack(given["qzeros"], bits, scales.shape[-2]).unflatten(-2, (-1, 32 // bits)).int()
        shifts = torch.arange(0, 32, bits, device=zeros.device, dtype=torch.int32)[:, None]
        zeros = (zeros << shifts).sum(-2, dtype=torch.int32)
        tensors = {"weight": given["qweight"].mT, "weight_scale": scales.mT, "zero_point": zeros}
    else:
        config = dict(WEIGHT_CONFIGS[weights])
        if scales.dtype == torch.uint8:
            scales = scales.view(torch.float8_e4m3fn if weights == "nvfp4" else torch.float8_e8m0fnu)
        tensors = {"weight": given["codes"].view(torch.int32), "weight_scale": scales}
    if weights == "nvfp4":
        tensors["weight_scale_2"] = given["global_scale"]
        config["scale_2_type"] = "tensor" if given["global_scale"].shape[-1] == 1 else "channel"
    if "bias" in given:
        tensors["bias"] = given["bias"]
    *experts, n, _ = tensors["weight"].shape
    with scales.device:
        layer = HummingLayer(
            shape_n=n,
            shape_k=k,
            weight_config=config,
            input_config=dict(INPUT_CONFIGS[act_quant]),
            pad_n_to_multiple=256,
            pad_k_to_multiple=128,
            num_experts=experts[0] if experts else None,
            has_bias="bias" in given,
            torch_dtype=torch.float16 if dtype == "f16" else torch.bfloat16,
        )
    for name, parameter in layer.named_parameters():
        if name != "input_scale":  # each call passes that
            parameter.copy_(tensors[name].reshape(parameter.shape))
    layer.transform()
    return layer


def tensors_of(layer: HummingLayer) -> dict[str, torch.Tensor | None]:
    """Stream-K writes to its locks, but leaves them as it found them."""
    names = "weight", "weight_scale", "weight_scale_2", "zero_point", "bias", "locks"
    return {name: getattr(layer, name, None) for name in names}
