"""Whole transformers models. transformers is imported on first use, as the layers do not need it."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from torch import nn

from fp4bench.torch._layer import InputScale
from fp4bench.torch._weights import Device


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    *,
    weights: str | None = None,
    group_size: int | None = None,
    symmetric: bool = False,
    act_quant: str | None = None,
    input_scales: Mapping[str, InputScale] | None = None,
    skip: Collection[str] = (),
    include: Collection[str] = (),
    fuse: bool = True,
    device: Device | None = None,
    **kwargs: Any,  # noqa: ANN401
) -> nn.Module:
    """Loads a transformers model onto one GPU, a layer at a time, with packed layers for its quantised ones.

    A quantised checkpoint keeps its values, and its activation format unless `act_quant` names another or is
    "none". A 16-bit one needs `weights`, and is quantised as by `convert`. Other keywords, such as `dtype`
    and `revision`, go to transformers.
    """
    from fp4bench.torch._loading import Request, load

    if weights is None and (group_size is not None or symmetric or skip or include):
        raise ValueError("group_size, symmetric, skip and include are for quantising with weights=")
    request = Request(weights, group_size, symmetric, act_quant, input_scales or {}, skip, include, fuse)
    return load(os.fspath(name_or_folder), request, device, kwargs)


def save_pretrained(
    model: nn.Module,
    save_directory: str | os.PathLike[str],
    max_shard_size: int | str = "50GB",
    safe_serialization: bool = True,
) -> None:
    """Writes a transformers model with packed layers as a compressed-tensors checkpoint.

    It raises ValueError, before writing, for a layer that the format cannot hold. If it fails, the folder
    keeps what it had.
    """
    from fp4bench.torch._saving import save

    if not safe_serialization:
        raise ValueError("a quantised model is saved only as safetensors: leave out safe_serialization")
    save(model, save_directory, max_shard_size)
