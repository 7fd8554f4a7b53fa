"""Turns packed weights for f16 kernels into those for bf16, or back."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fp4bench.torch._operators import Shape


def dtype_dependent_spans(weights: Tensor, name: str, shape: Shape) -> Iterator[Tensor]:
    """For each matrix, a view of the bytes that depend on the dtype: integer scales, or FP4 codes."""
    where = shape.dtype_dependent[name]
    for matrix in weights.view(int(shape.params.get("experts", 1)), -1):
        spans = matrix.narrow(0, where["offset"], where["count"] * where["pitch"])
        yield spans.view(where["count"], where["pitch"])[:, : where["bytes"]]


def repacked(weights: Tensor, name: str, shape: Shape, dtype: torch.dtype) -> Tensor:
    """Codes keep their values. Scales and biases of 16 bits are rounded to the new dtype."""
    if name.endswith("_bias"):
        return weights.view(shape.dtype).to(dtype).view(torch.uint8)
    where = shape.dtype_dependent.get(name)
    if not where or not where["bytes"]:
        return weights
    weights = weights.clone()  # a state dict may alias the old buffer
    for spans in dtype_dependent_spans(weights, name, shape):
        if shape.params["weights"].startswith("int"):
            spans.view(dtype).copy_(spans.view(shape.dtype).to(dtype))
        else:
            move_magnitudes(spans.view(torch.int16), dtype)
    return weights


def move_magnitudes(half_words: Tensor, dtype: torch.dtype) -> None:
    """Rotates the three E2M1 magnitudes in bits 3 to 11 to their positions for `dtype`.

    E2M1Codes in kernels/weights/fp4.cuh defines the positions.
    """
    left = 3 if dtype == torch.float16 else 6
    old = half_words >> 3 & 0x1FF
    new = (old << left | old >> (9 - left)) & 0x1FF
    half_words ^= (old ^ new) << 3
