"""Brings a layer's weights from the binary's checkpoint reader to the GPU, and packs them."""

import json
import warnings
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import torch
from torch import Tensor

from fp4bench.torch._driver import gpu_of
from fp4bench.torch._formats import from_bytes
from fp4bench.torch._helper import Piece, ask
from fp4bench.torch._launches import Work
from fp4bench.torch._operators import dense

Device: TypeAlias = torch.device | str | int


def as_text(flags: Mapping[str, object]) -> dict[str, str]:
    """Converts the flags' values to strings, and drops the flags that are None."""
    return {name: str(value) for name, value in flags.items() if value is not None}


def packing_device(device: Device) -> torch.device:
    """Resolves "cuda" to a device with an index, and refuses one that cannot run the repack kernel."""
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise RuntimeError("a layer's weights are packed on a CUDA GPU, and PyTorch sees none")
    place = torch.empty(0, device=device).device
    gpu_of(place)
    return place


def read_layer(
    workload: str, flags: Mapping[str, object], device: Device
) -> tuple[dict[str, str], dict[str, Tensor]]:
    """Returns a checkpoint layer's case parameters, and its tensors as bytes on the GPU."""
    place = packing_device(device)
    tensors: dict[str, Tensor] = {}

    def receive(piece: Piece) -> None:
        if piece.tensor not in tensors:
            tensors[piece.tensor] = torch.empty(piece.total, dtype=torch.uint8, device=place)
        part = tensors[piece.tensor][piece.offset : piece.offset + len(piece.data)]
        part.copy_(torch.frombuffer(piece.data, dtype=torch.uint8))

    answer = ask("read", receive, workload=workload, flags=as_text(flags))
    for warning in answer["warnings"] or ():
        warnings.warn(warning, stacklevel=1)
    return answer["params"], tensors


def pack(workload: str, flags: str, sources: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Repacks the workload's input tensors into the layer's packed weights."""
    packing = ask("pack", workload=workload, flags=json.loads(flags))
    sizes = {name: tensor.nbytes for name, tensor in sources.items()}
    if sizes != packing["sources"]:
        raise ValueError(f"the layer takes tensors of these bytes: {packing['sources']}, and not {sizes}")
    device, *others = {tensor.device for tensor in sources.values()}
    if others:
        raise ValueError(f"the tensors must be on one device, and are on {device} and {others[0]}")
    tensors = {name: dense(tensor.detach()).view(-1).view(torch.uint8) for name, tensor in sources.items()}
    if "symmetric" in packing["params"]:
        check_zero_points(tensors, packing["params"])
    scales = ((name, tensor) for name, tensor in tensors.items() if name.endswith("scales"))
    check_int4_scales(scales, packing["params"])
    weights = {
        name: tensors[name].clone()
        if name in tensors
        else torch.zeros(size, dtype=torch.uint8, device=device)  # no kernel writes between experts
        for name, size in packing["weights"].items()
    }
    Work(device, packing).run({name: tensor.data_ptr() for name, tensor in (tensors | weights).items()})
    return weights


def check_zero_points(tensors: Mapping[str, Tensor], params: Mapping[str, str]) -> None:
    """Kernels for symmetric weights read no zero points. Fields past the last group may be 0."""
    bits = int(params["weights"].removeprefix("int"))
    for name, zeros in tensors.items():
        if not name.endswith("qzeros"):
            continue
        fields = from_bytes(zeros, bits)
        groups = tensors[name.replace("qzeros", "scales")].nbytes // torch.float16.itemsize
        centred = int((fields == 1 << bits - 1).sum())
        if centred < groups or centred + int((fields == 0).sum()) < fields.numel():
            raise ValueError(f"the layer is symmetric, and {name} has other zero points than {1 << bits - 1}")


def check_int4_scales(named: Iterable[tuple[str, Tensor]], params: Mapping[str, str]) -> None:
    """kernels/weights/integer.cuh multiplies int4's bf16 scales by 4, which must not overflow."""
    if (params.get("weights"), params.get("dtype")) != ("int4", "bf16"):
        return
    for name, scales in named:
        if not scales.is_meta and not (scales.view(torch.bfloat16).abs() < 2.0**126).all():
            raise ValueError(f"int4 scales must be finite and below 2^126, and those in {name} are not")
