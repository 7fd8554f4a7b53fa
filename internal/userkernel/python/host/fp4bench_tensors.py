"""Tensor layouts over the harness's buffers."""

import math
from dataclasses import dataclass

import torch

DTYPES = {
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "F32": torch.float32,
    "F8_E4M3": torch.float8_e4m3fn,
    "I8": torch.int8,
    "I32": torch.int32,
    "I64": torch.int64,
    "U8": torch.uint8,
}
if hasattr(torch, "float8_e8m0fnu"):  # from PyTorch 2.7
    DTYPES["F8_E8M0"] = torch.float8_e8m0fnu
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Layout:
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @staticmethod
    def row_major(dtype: str, shape: list[int]) -> "Layout":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Layout(DTYPES[dtype], tuple(shape), strides)

    @staticmethod
    def of(tensor: torch.Tensor) -> "Layout":
        return Layout(tensor.dtype, tuple(tensor.shape), tuple(tensor.stride()))

    @property
    def span(self) -> int:
        """The storage extent in elements, including gaps between strides."""
        return 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))

    @property
    def nbytes(self) -> int:
        return int(self.span * self.dtype.itemsize)

    def view(self, raw: torch.Tensor) -> torch.Tensor:
        """Shares raw's storage without being a view, which torch.compile would trace back to its base."""
        tensor = torch.empty(0, dtype=self.dtype, device=raw.device)
        return tensor.set_(raw.untyped_storage(), 0, self.shape, self.strides)


def is_plain(value: object) -> bool:
    """Excludes tensor subclasses, which may compute lazily and have no single storage to copy."""
    return type(value) in (torch.Tensor, torch.nn.Parameter) and _is_dense(value)


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_quantized and tensor.numel() > 0


def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """A uint8 view of the storage that a tensor spans."""
    return tensor.detach().as_strided((Layout.of(tensor).span,), (1,)).view(torch.uint8)
