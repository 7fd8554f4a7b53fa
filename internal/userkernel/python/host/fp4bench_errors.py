"""Measures a custom workload's errors against its reference's own. Go judges the sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

Json = dict[str, Any]

# The relative RMS error that any kernel may add: approximate functions, and f32 sums in another order.
F32_NOISE = 2**-19
# The relative RMS error of rounding to a type, as a share of its eps.
ROUNDING_NOISE = 0.21
# A shorter row says too little about its own scale and error.
WIDE_ROW = 128
BLOCK_COLUMNS = 16
MOST_PARTS = 128
# About so many values are judged at a time, as each has some thirty f64 temporaries.
SLAB_VALUES = 2**23


@dataclass
class Truth:
    """The exact values of some passes and the reference's, in f64, with the passes as the first axis."""

    exact: torch.Tensor
    reference: torch.Tensor
    # The relative RMS error of exact itself, where the reference rounds it whatever its inputs' type.
    rounding: float

    def errors(self) -> torch.Tensor:
        """The size of the reference's error in each value."""
        return torch.hypot(self.reference - self.exact, self.rounding * self.exact)


@dataclass
class Typical:
    """The reference's error over a case's first draws, as one pass may have too few values to show it."""

    count: int = 0
    error_power: float = 0.0
    signal_power: float = 0.0
    worst: float = 0.0

    def add(self, truth: Truth) -> None:
        errors = truth.errors()
        self.count += errors.numel()
        self.error_power += errors.square().sum().item()
        self.signal_power += truth.exact.square().sum().item()
        self.worst = max(self.worst, errors.max().item())

    @property
    def relative(self) -> float:
        return math.sqrt(self.error_power / self.signal_power) if self.signal_power else 0.0


def as_rows(values: torch.Tensor) -> torch.Tensor:
    """Gives the axes pass, row and column."""
    return values.reshape(len(values), -1, values.shape[-1] if values.dim() > 2 else 1)


def mismatches(wrong: torch.Tensor, first_row: int, **values: torch.Tensor) -> Json | None:
    """Counts the wrong elements, and gives the values at the first."""
    count = int(wrong.sum())
    if count == 0:
        return None
    number, index = divmod(int(wrong.flatten().byte().argmax()), wrong[0].numel())
    shown = {name: t[number].flatten()[index].item() for name, t in values.items()}
    return {
        "count": count,
        "of": wrong.numel(),
        "pass": number,
        "index": first_row * wrong.shape[-1] + index,
        **{
            name: f"{x:.{2 if name == 'bound' else 7}g}" if type(x) is float else str(x)
            for name, x in shown.items()
        },
    }


def compare_codes(got: torch.Tensor, *right: torch.Tensor) -> Json:
    """Near a tie, the reference and its widened twin differ, and either is right."""
    if got.is_floating_point():
        got, right = got.float(), tuple(each.float() for each in right)
    wrong = torch.stack([got != each for each in right]).all(0)
    return {"mismatches": mismatches(wrong, 0, got=got, want=right[0])}


def compare_values(
    got: torch.Tensor, truth: Truth, typical: Typical, margin: float, tolerance: float
) -> Iterator[Json]:
    """Measures slabs of rows. margin is how many times the reference's error a kernel may have."""
    whole = [as_rows(each) for each in (got, truth.exact, truth.reference)]
    slabs, first_row = min(math.ceil(got.numel() / SLAB_VALUES), whole[0].shape[1]), 0
    for own, exact, reference in zip(*(each.tensor_split(slabs, 1) for each in whole), strict=True):
        slab = Truth(exact, reference, truth.rounding)
        yield compare_slab(own.double(), slab, first_row, typical, margin, tolerance)
        first_row += own.shape[1]


def compare_slab(
    got: torch.Tensor, truth: Truth, first_row: int, typical: Typical, margin: float, tolerance: float
) -> Json:
    """Bounds each error, and then sums moments over the rows and the columns."""
    exact, own = truth.exact, truth.errors()
    size, residual = exact.abs(), got - exact
    if got.shape[-1] >= WIDE_ROW:
        scale = (size + size.mean(-1, keepdim=True)) / 2
        spread = 2 * own.amax(-1, keepdim=True) + 4 * own.square().mean(-1, keepdim=True).sqrt()
    else:
        scale = (size + size.mean()) / 2
        spread = 3 * own.max().clamp(min=typical.worst)
    extra = math.hypot(F32_NOISE, tolerance) * scale
    bound = margin * (spread + 3 * typical.relative * size) + 8 * extra
    if wrong := mismatches(~(residual.abs() <= bound), first_row, got=got, want=exact, bound=bound):
        return {"mismatches": wrong}
    # Dividing by the scale keeps a few large values from carrying every sum. The unit is the mean bound.
    tiny = torch.finfo(torch.float64).tiny
    weight = torch.where(scale > 0, scale.mean() / bound.mean().clamp(min=tiny) / scale, 0)
    r, e = residual * weight, exact * weight
    rr, re, ee = r * r, r * e, e * e
    xx = (torch.hypot(margin * own, extra) * weight).square()
    de = (truth.reference - exact) * weight * e
    # In the order of check.Sums.
    terms = torch.stack([torch.ones_like(r), rr, re, ee, rr * ee, re * ee, ee * ee, xx, xx * xx, de])
    signal = exact.square().sum().item()
    return {
        "rows": parts(terms.sum((1, 3)), first_row, 1),
        "columns": parts(terms.sum((1, 2)), 0, BLOCK_COLUMNS),
        "relativeRMS": math.sqrt(residual.square().sum().item() / signal) if signal else 0.0,
        "toleranceUsed": (residual.abs() / bound.clamp(min=tiny)).max().item(),
    }


def parts(sums: torch.Tensor, first: int, least: int) -> Json:
    """Adds up each term's sums over neighbouring rows or columns."""
    count = sums.shape[1]
    span = least * math.ceil(count / (least * MOST_PARTS))
    padded = torch.nn.functional.pad(sums, (0, -count % span))
    return {"first": first, "span": span, "sums": padded.reshape(len(sums), -1, span).sum(2).T.tolist()}
