"""Finds a checkpoint's quantised layers from its headers, and has the binary's reader decode them."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors import safe_open
from torch import nn
from transformers.quantizers.base import SequentialLlama4TextExperts

from fp4bench.torch._convert import dtype_of
from fp4bench.torch._experts import Experts
from fp4bench.torch._formats import Format
from fp4bench.torch._layer import InputScale, PackedLayer
from fp4bench.torch._linear import Linear
from fp4bench.torch._names import Paths
from fp4bench.torch._transformers import activation_flags, is_conv1d, is_linear, is_transformers_class

# Where some libraries keep their settings, beside config.json.
SIDE_CONFIGS = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")
FLOATS = ("BF16", "F16", "F32", "F64")


class StoredLayer(NamedTuple):
    checkpoint: Path
    name: str

    def read(
        self,
        module: nn.Module,
        act_quant: str | None,
        input_scale: InputScale | None,
        device: torch.device,
        rounds_scales: bool,
    ) -> PackedLayer:
        """The layer for a module on the meta device. Without `act_quant`, it has the checkpoint's."""
        flags: dict[str, object] = {"checkpoint": self.checkpoint, "layer": self.name, "act-quant": act_quant}
        dtype = dtype_of(module)
        try:
            if hasattr(module, "weight"):
                layer: PackedLayer = fitted(Linear._read(flags, input_scale, device, dtype), module)
            else:
                layer = Experts._read(flags | activation_flags(module), input_scale, device)
                check_sizes(layer, module)
        except ValueError as error:
            raise ValueError(str(error).replace("--act-quant", "act_quant")) from None
        if Format.of(json.loads(layer.flags)).is_integer and not rounds_scales:
            layer.dtype = dtype  # the kernels keep that of the scales
            return layer
        layer.to(dtype)
        return layer


def fitted(layer: Linear, module: nn.Module) -> Linear:
    layer.weight_is_transposed = is_conv1d(module)
    if layer.weight.shape != module.weight.shape:
        raise ValueError(f"it is {list(layer.weight.shape)}, and {list(module.weight.shape)} by the config")
    if not is_linear(module) and "act-quant" in json.loads(layer.flags):
        raise ValueError(f'a {type(module).__name__} cannot quantise its input: give act_quant="none"')
    has_bias = getattr(module, "bias", None) is not None
    if not has_bias and layer.bias is not None and not layer.bias.any():  # as some GPTQ libraries save
        layer.bias = None
    if has_bias != (layer.bias is not None):
        raise ValueError("the checkpoint and the config differ on whether it has a bias")
    return layer


def check_sizes(layer: PackedLayer, module: nn.Module) -> None:
    flags = json.loads(layer.flags)
    stored = [int(flags[name]) for name in ("experts", "hidden", "inter")]
    wanted = list(
        (module.down_proj.mT if getattr(module, "is_transposed", False) else module.down_proj).shape
    )
    if stored != wanted:
        raise ValueError(f"its experts, hidden and inter are {stored}, and {wanted} by the config")


def quantised_layers(model: nn.Module, files: list[str]) -> dict[str, StoredLayer]:
    """The stored layers by their paths in the model."""
    dtypes: dict[str, str] = {}
    for file in filter(lambda file: file.endswith(".safetensors"), files):
        with safe_open(file, "pt") as tensors:
            dtypes |= {name: tensors.get_slice(name).get_dtype() for name in tensors.offset_keys()}
    if any("experts.0.down_proj." in name for name in dtypes):
        separate_llama4_experts(model)
    paths, by_module = Paths(model), defaultdict(list)
    for name in dtypes:
        by_module[name.rpartition(".")[0]].append(name)

    def is_plain(name: str) -> bool:
        key, _ = paths.of_tensor(name)
        if key is None:
            return dtypes[name] in FLOATS and not re.search(r"[._](weight|input|quant)_\w+$|\.scales?$", name)
        return dtypes[name] in FLOATS or not paths.state[key].is_floating_point()

    checkpoint = Path(files[0]).absolute()
    layers = {}
    for module, names in by_module.items():
        others = [name for name in names if not is_plain(name)]
        found = paths.of_layer(module) if others else None
        has_codes = dtypes.get(f"{module}.weight") not in FLOATS and any(
            dtypes[name] not in FLOATS for name in others
        )
        if found and has_codes:
            layers[found[0]] = StoredLayer(checkpoint if len(files) == 1 else checkpoint.parent, found[1])
        elif found or any(paths.of_tensor(name)[0] for name in others):  # else the model does not load it
            raise ValueError(
                f"{others[0]} ({dtypes[others[0]]}) belongs to no quantised layer that fp4bench knows"
            )
    return layers


def separate_llama4_experts(model: nn.Module) -> None:
    """moe does not compute Llama 4's experts, but a quantised checkpoint stores them as linear layers."""
    for path, module in list(model.named_modules()):
        if is_transformers_class(module, "Llama4TextExperts"):
            model.set_submodule(path, SequentialLlama4TextExperts(model.config.get_text_config()))
