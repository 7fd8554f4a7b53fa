"""The weight formats as PyTorch tensors. docs/formats.md describes them, and internal/quant is their home."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fp4bench.torch._operators import DTYPES

WHOLE_ROW = -1
# How many weights along K share a scale, in the formats that fix it.
BLOCKS = {"nvfp4": 16, "mxfp4": 32, "fp8": 128, "fp8-channel": WHOLE_ROW, "mxfp8": 32}
E4M3 = torch.float8_e4m3fn


class Format(NamedTuple):
    name: str
    group: int
    symmetric: bool
    dtype: torch.dtype

    @classmethod
    def of(cls, flags: Mapping[str, str]) -> "Format":
        """From a layer's flags, or a case's parameters."""
        name = flags["weights"]
        return cls(
            name, BLOCKS.get(name) or int(flags["group-size"]), "symmetric" in flags, DTYPES[flags["dtype"]]
        )

    @property
    def is_integer(self) -> bool:
        return self.name not in BLOCKS

    @property
    def bits(self) -> int:
        return int(self.name.removesuffix("-channel")[-1])

    def group_in(self, k: int) -> int:
        return k if self.group == WHOLE_ROW else self.group


class Matrix(NamedTuple):
    """Quantised weights of [..., N, K], with N as the rows of every tensor."""

    codes: Tensor  # uint8, packed along K. Integers are padded to whole 32-bit words
    scales: Tensor
    zeros: Tensor | None = None  # uint8, one for each scale
    global_scale: Tensor | None = None

    def inputs(self, bits: int) -> dict[str, Tensor]:
        """The tensors that load_tensors takes."""
        if self.zeros is not None:
            qweight, qzeros = self.codes.view(torch.int32), to_words(self.zeros, bits).view(torch.int32)
            return {"qweight": qweight.mT, "scales": self.scales.mT, "qzeros": qzeros.mT}
        return {name: tensor for name, tensor in self._asdict().items() if tensor is not None}


def padded(x: Tensor, multiple: int) -> Tensor:
    """Pads the last axis with zeros."""
    return functional.pad(x, (0, -x.shape[-1] % multiple)) if x.shape[-1] % multiple else x


def to_bytes(fields: Tensor, bits: int) -> Tensor:
    """Packs uint8 fields along the last axis, the first into the lowest bits."""
    packed, *others = fields.unflatten(-1, (-1, 8 // bits)).unbind(-1)
    for place, field in enumerate(others, 1):
        packed = packed.add(field, alpha=1 << place * bits)
    return packed.contiguous()


def to_words(fields: Tensor, bits: int) -> Tensor:
    return to_bytes(padded(fields, 32 // bits), bits).flatten().view(*fields.shape[:-1], -1)


def from_bytes(packed: Tensor, bits: int) -> Tensor:
    return torch.stack([packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1).flatten(-2)
