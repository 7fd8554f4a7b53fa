"""Brings a layer's weights from the binary's checkpoint reader and quantisers to the GPU, and packs them."""

import contextlib
import ctypes
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor

from fp4bench.torch._driver import gpu_of
from fp4bench.torch._helper import Piece, ask
from fp4bench.torch._launches import Work
from fp4bench.torch._operators import dense, dtype_flag

Device: TypeAlias = torch.device | str | int


def as_text(flags: Mapping[str, object]) -> dict[str, str]:
    """Converts the flags' values to strings, and drops the flags that are None."""
    return {name: str(value) for name, value in flags.items() if value is not None}


def read_layer(
    workload: str, flags: Mapping[str, object], device: Device
) -> tuple[dict[str, str], dict[str, Tensor]]:
    """Returns a checkpoint layer's case parameters, and its tensors as bytes on the GPU."""
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise RuntimeError("a layer's weights are packed on a CUDA GPU, and PyTorch sees none")
    place = torch.empty(0, device=device).device  # resolves "cuda" to a device with an index
    gpu_of(place)
    tensors: dict[str, Tensor] = {}

    def receive(piece: Piece) -> None:
        if piece.tensor not in tensors:
            tensors[piece.tensor] = torch.empty(piece.total, dtype=torch.uint8, device=place)
        part = tensors[piece.tensor][piece.offset : piece.offset + len(piece.data)]
        part.copy_(torch.frombuffer(piece.data, dtype=torch.uint8))

    return ask("read", receive, workload=workload, flags=as_text(flags)), tensors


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
    weights = {
        name: tensors[name].clone()
        if name in tensors
        else torch.empty(size, dtype=torch.uint8, device=device)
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
        fields = torch.stack([zeros >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)])
        groups = tensors[name.replace("qzeros", "scales")].nbytes // torch.float16.itemsize
        centred = int((fields == 1 << bits - 1).sum())
        if centred < groups or centred + int((fields == 0).sum()) < fields.numel():
            raise ValueError(f"the layer is symmetric, and {name} has other zero points than {1 << bits - 1}")


@contextlib.contextmanager
def as_checkpoint(tensors: Mapping[str, Tensor], config: Mapping[str, object] | None = None) -> Iterator[str]:
    """Writes the tensors to a temporary checkpoint, so that they are read as a downloaded layer is."""
    header, end = {}, 0
    for name, tensor in tensors.items():
        dtype = dtype_flag(tensor.dtype).upper()
        header[name] = {
            "dtype": dtype,
            "shape": list(tensor.shape),
            "data_offsets": [end, end + tensor.nbytes],
        }
        end += tensor.nbytes
    text = json.dumps(header).encode()
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "model.safetensors").open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            for tensor in tensors.values():
                # A tensor exposes the buffer protocol only through NumPy, so use ctypes.
                on_host = tensor.detach().cpu().contiguous()
                file.write((ctypes.c_char * on_host.nbytes).from_address(on_host.data_ptr()))
        if config:
            Path(folder, "config.json").write_text(json.dumps(config))
        try:
            yield folder
        except ValueError as error:
            raise ValueError(str(error).replace(f"{folder}: ", "")) from None
