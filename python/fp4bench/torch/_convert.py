"""Swaps a model's layers for packed ones."""

import contextlib
import functools
import warnings
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import nn

from fp4bench.torch._experts import Experts
from fp4bench.torch._fuse import fuse_layers
from fp4bench.torch._layer import SIXTEEN_BITS, InputScale, PackedLayer
from fp4bench.torch._linear import Linear
from fp4bench.torch._pretrained import save_pretrained
from fp4bench.torch._transformers import NotExperts, is_linear, output_heads

# Heads and routers are small, or lose more in accuracy than they gain in speed.
DEFAULT_SKIPS = ("lm_head", "score", "classifier", "qa_outputs", "gate", "router", "shared_expert_gate")
HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)


def convert(
    model: nn.Module,
    weights: str = "int4",
    *,
    group_size: int | None = None,
    symmetric: bool = False,
    act_quant: str | None = None,
    input_scales: Mapping[str, InputScale] | None = None,
    dtype: torch.dtype | None = None,
    skip: Collection[str] = (),
    include: Collection[str] = (),
    fuse: bool = True,
) -> nn.Module:
    """Quantises each linear layer and each MoE experts module in place, onto the GPU, and returns the model.

    `skip` and `include` are glob patterns. A pattern matches a module's own name or its qualified name, and
    covers its submodules. Modules that match `skip` are not converted. Nor are output heads and routers,
    unless `include` matches them.

    `act_quant` quantises each layer's input as it runs. A format with a static scale takes that of each layer
    from `input_scales`, by the layer's qualified name.

    `fuse` runs q, k and v as one GEMM, and gate and up as another, where that is exact.

    `dtype` is the kernels' dtype, by default each layer's own. Without it, f32 layers are not converted.
    The model's other parameters are frozen, as the new layers have no backward pass. If a layer is refused,
    the model is left unchanged.
    """
    paths = chosen_modules(model, skip, include, dtype)
    options = {"group_size": group_size, "symmetric": symmetric, "act_quant": act_quant, "dtype": dtype}
    swaps = {
        module: replacement(module, own, weights, input_scales, options) for module, own in paths.items()
    }
    return finish(model, swaps, fuse)


@contextlib.contextmanager
def naming(path: str) -> Iterator[None]:
    """Puts a layer's name before what is wrong with it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise type(error)(f"{path}: {error}") from None


def replacement(
    module: nn.Module,
    paths: list[str],
    weights: str,
    input_scales: Mapping[str, InputScale] | None,
    options: Mapping[str, Any],
) -> PackedLayer | None:
    """The module's quantised layer, or None for experts that the kernels do not compute."""
    scale = next((input_scales[path] for path in paths if input_scales and path in input_scales), None)
    kind = Linear if is_linear(module) else Experts
    with naming(paths[0]):
        try:
            packed = kind.quantize(module, weights, input_scale=scale, **options)
        except NotExperts as reason:
            warnings.warn(f"{paths[0]} stays as it is: {reason}", stacklevel=3)
            return None
    packed.dtype = dtype_of(module)
    if isinstance(packed, Linear) and module.bias is not None:
        packed.bias = module.bias.detach().to(packed.bias.device)
    return packed


def finish(model: nn.Module, swaps: Mapping[nn.Module, PackedLayer | None], fuse: bool) -> nn.Module:
    """Puts each replacement in its module's places."""
    if not any(swaps.values()):
        raise ValueError("the model has no nn.Linear or layer of experts to convert")
    for path, module in list(model.named_modules(remove_duplicate=False)):
        if packed := swaps.get(module):
            take_over(module, packed)
            parent, _, name = path.rpartition(".")
            setattr(model.get_submodule(parent), name, packed)
    for module in model.modules():
        if hasattr(module, "save_pretrained"):
            module.save_pretrained = functools.partial(save_pretrained, module)
    if fuse:
        fuse_layers(model)
    return model.requires_grad_(False)


def chosen_modules(
    model: nn.Module, skip: Collection[str], include: Collection[str], dtype: torch.dtype | None
) -> dict[nn.Module, list[str]]:
    """Maps each module to convert to all its paths. A shared module is skipped if any of its paths is."""
    paths: dict[nn.Module, list[str]] = {}
    staying, heads = set(), output_heads(model)
    for path, module in model.named_modules(remove_duplicate=False):
        if not path or not (is_linear(module) or may_be_experts(path, module)):
            continue
        paths.setdefault(module, []).append(path)
        is_default_skip = (module in heads or covers(DEFAULT_SKIPS, path)) and not covers(include, path)
        # accelerate wraps forward only to move tensors. Any other wrapper may compute something.
        is_wrapped = "forward" in vars(module) and not hasattr(module, "_hf_hook")
        # MultiheadAttention reads out_proj's weight, and never calls its forward.
        is_only_read = isinstance(model.get_submodule(path.rpartition(".")[0]), nn.MultiheadAttention)
        if covers(skip, path) or is_default_skip or is_wrapped or is_only_read:
            staying.add(module)
    chosen = {module: own for module, own in paths.items() if module not in staying}
    in_16_bits = {module: own for module, own in chosen.items() if dtype_of(module) in SIXTEEN_BITS}
    return in_16_bits if in_16_bits and dtype is None else chosen


def covers(patterns: Collection[str], path: str) -> bool:
    words = path.split(".")
    names = words + [".".join(words[: end + 1]) for end in range(len(words))]
    listed = [patterns] if isinstance(patterns, str) else patterns
    return any(fnmatchcase(name, pattern) for name in names for pattern in listed)


def may_be_experts(path: str, module: nn.Module) -> bool:
    is_stack = any(parameter.dim() == 3 for parameter in module.parameters(recurse=False))
    return is_stack and ("expert" in path or hasattr(module, "_apply_gate"))


def dtype_of(module: nn.Module) -> torch.dtype:
    return max(module.parameters(recurse=False), key=torch.numel).dtype


def take_over(module: nn.Module, packed: PackedLayer) -> None:
    """Carries over what the rest of the model relies on: the module's hooks and attributes."""
    packed.train(module.training)
    for table in HOOK_TABLES:  # shared, not copied, so that a hook's handle can still remove it
        setattr(packed, table, getattr(module, table))
    for name, value in vars(module).items():
        if not name.startswith("_") and not hasattr(packed, name):
            setattr(packed, name, value)
