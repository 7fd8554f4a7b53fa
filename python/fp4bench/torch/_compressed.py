"""A packed layer in the terms of compressed-tensors: its scheme, and its tensors."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fp4bench.torch._experts import PROJECTIONS
from fp4bench.torch._formats import E4M3, WHOLE_ROW, Format, Matrix, to_words
from fp4bench.torch._layer import PackedLayer
from fp4bench.torch._linear import Linear
from fp4bench.torch._unpack import unpacked

# compressed-tensors stores the reciprocal of a global scale, and about one f32 in six is no f32's reciprocal.
# This file has those scales, so that a model loads with the bits that it had.
GLOBAL_SCALES = "global_scales.json"

FP8 = {"type": "float", "num_bits": 8}
MXFP8 = FP8 | {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}
MXFP4 = MXFP8 | {"num_bits": 4}
NVFP4 = MXFP4 | {"strategy": "tensor_group", "group_size": 16, "scale_dtype": "torch.float8_e4m3fn"}
# The library's name for each layout, and its QuantizationArgs.
FLOAT_WEIGHTS: dict[str, tuple[str, Mapping[str, object]]] = {
    "nvfp4": ("nvfp4-pack-quantized", NVFP4),
    "mxfp4": ("mxfp4-pack-quantized", MXFP4),
    "mxfp8": ("mxfp8-quantized", MXFP8),
    "fp8": ("float-quantized", FP8 | {"strategy": "block", "block_structure": [128, 128]}),
    "fp8-channel": ("float-quantized", FP8 | {"strategy": "channel"}),
}
ACTIVATIONS: dict[str, Mapping[str, object]] = {
    "fp8-block": FP8 | {"strategy": "group", "group_size": 128, "dynamic": True},
    "fp8-token": FP8 | {"strategy": "token", "dynamic": True},
    "fp8-tensor": FP8 | {"strategy": "tensor", "dynamic": False},
    "int8-token": {"type": "int", "num_bits": 8, "strategy": "token", "dynamic": True},
    "mxfp8": MXFP8 | {"dynamic": True},
    "mxfp4": MXFP4 | {"dynamic": True},
    "nvfp4": NVFP4 | {"dynamic": "local"},
}


class Projection(NamedTuple):
    """One stored linear layer."""

    matrix: Matrix
    k: int
    input_scale: Tensor | None
    bias: Tensor | None


def compressed(layer: PackedLayer) -> tuple[dict[str, Any], list[dict[str, Tensor]]]:
    """The layer's scheme, and the tensors of its matrix, or of each expert's gate, up and down."""
    flags = json.loads(layer.flags)
    form, act_quant = Format.of(flags), flags.get("act-quant")
    if form.is_integer and isinstance(layer, Linear) and layer.in_features < form.group:
        form = form._replace(group=WHOLE_ROW)
    check_fits(layer, flags, form)
    projections = list(projections_of(layer, flags, form))
    if form.is_integer and act_quant is None:  # such a layer does not know that its checkpoint was symmetric
        middle = 2 ** (form.bits - 1)
        form = form._replace(
            symmetric=all(torch.as_tensor(p.matrix.zeros == middle).all() for p in projections)
        )
    return scheme_of(form, act_quant), [tensors_of(each, form, act_quant) for each in projections]


def check_fits(layer: PackedLayer, flags: Mapping[str, str], form: Format) -> None:
    if "act-order" in flags:
        raise ValueError("compressed-tensors has no act-order")
    if flags.get("activation") == "relu2":
        raise ValueError("experts with no gate cannot be saved: keep their state_dict()")
    if flags.get("act-quant") not in (None, *ACTIVATIONS):
        raise ValueError(f"compressed-tensors has no {flags['act-quant']} activations")
    if isinstance(layer, Linear) and layer.weight_is_transposed:
        raise ValueError("compressed-tensors has no Conv1D")
    for k in (int(flags[name]) for name in ("k", "hidden", "inter") if name in flags):
        if form.is_integer and k % form.group_in(k) != 0:
            raise ValueError(
                f"compressed-tensors has no partial group, and {k} inputs are not whole groups of "
                f"{form.group}: quantise with another group_size"
            )
        if flags.get("act-quant") == "fp8-block" and k % 128 != 0:
            raise ValueError(
                f"compressed-tensors has no partial block of activations, and there are {k} inputs"
            )


def projections_of(layer: PackedLayer, flags: Mapping[str, str], form: Format) -> Iterator[Projection]:
    buffers = dict(zip(layer.weight_names, layer.weight_list(), strict=True))
    scales = {name: own.cpu().view(torch.float32) for name, own in buffers.items() if name.endswith("_scale")}

    def matrix(prefix: str, index: int, count: int, k: int, n: int) -> Matrix:
        own = unpacked(buffers[f"{prefix}packed"].view(count, -1)[index], k, n, form)
        if form.name == "nvfp4":
            own = own._replace(global_scale=scales[f"{prefix}global_scale"][index, None])
        return Matrix(*(None if each is None else each.cpu() for each in own))

    if isinstance(layer, Linear):
        k, n = layer.in_features, layer.out_features
        yield Projection(matrix("", 0, 1, k, n), k, scales.get(layer.INPUT_SCALES[0]), layer.bias)
        return
    count, hidden, inter = (int(flags[name]) for name in ("experts", "hidden", "inter"))
    for index in range(count):
        for name in PROJECTIONS:
            k, n = (inter, hidden) if name == "down" else (hidden, inter)
            input_scale = scales.get(layer.INPUT_SCALES[name == "down"])
            yield Projection(matrix(f"{name}_", index, count, k, n), k, input_scale, None)


def scheme_of(form: Format, act_quant: str | None) -> dict[str, Any]:
    if form.is_integer:
        layout, weights = "pack-quantized", {"type": "int", "num_bits": form.bits, "strategy": "channel"}
        if form.group != WHOLE_ROW:
            weights |= {"strategy": "group", "group_size": form.group}
    else:
        layout, weights = FLOAT_WEIGHTS[form.name][0], dict(FLOAT_WEIGHTS[form.name][1])
    return {
        "format": layout,
        "weights": weights | {"symmetric": form.symmetric or not form.is_integer, "dynamic": False},
        "input_activations": act_quant and {**ACTIVATIONS[act_quant], "symmetric": True},
    }


def tensors_of(projection: Projection, form: Format, act_quant: str | None) -> dict[str, Tensor]:
    (codes, scales, zeros, global_scale), k, input_scale, bias = projection
    tensors = {"weight_scale": scales.view(E4M3) if form.name == "nvfp4" else scales}
    if zeros is not None:
        tensors |= {"weight_packed": codes.view(torch.int32), "weight_shape": torch.tensor([len(codes), k])}
        if not form.symmetric:
            tensors["weight_zero_point"] = to_words(zeros.T, form.bits).view(torch.int32).T
    else:
        tensors |= {"weight_packed": codes} if form.bits == 4 else {"weight": codes.view(E4M3)}
    if global_scale is not None:
        tensors["weight_global_scale"] = 1 / global_scale
    if input_scale is not None:
        tensors |= (
            {"input_global_scale": 1 / input_scale} if act_quant == "nvfp4" else {"input_scale": input_scale}
        )
    if bias is not None:
        tensors["bias"] = bias.cpu()
    # safetensors takes no views.
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}


def global_scales(layers: Mapping[str, PackedLayer]) -> Iterator[tuple[str, Tensor]]:
    for path, layer in layers.items():
        for name in filter(lambda name: name.endswith("global_scale"), layer.weight_names):
            yield f"{path}.{name}", getattr(layer, name).view(torch.float32)


def save_global_scales(folder: Path, layers: Mapping[str, PackedLayer]) -> None:
    on_host = {name: scales.cpu() for name, scales in global_scales(layers)}
    lost = {name: scales.tolist() for name, scales in on_host.items() if (1 / (1 / scales) != scales).any()}
    if lost:
        (folder / GLOBAL_SCALES).write_text(json.dumps(lost, indent=1) + "\n")


def restore_global_scales(folder: Path, layers: Mapping[str, PackedLayer]) -> None:
    """Takes a listed scale only where the checkpoint has its reciprocal, so a stale file changes nothing."""
    if not (folder / GLOBAL_SCALES).exists():
        return
    listed = json.loads((folder / GLOBAL_SCALES).read_text())
    for name, scales in global_scales(layers):
        exact = torch.tensor(listed.get(name, []), dtype=torch.float32, device="cpu")
        if torch.equal(1 / (1 / exact), scales.cpu()):
            scales.copy_(exact)
