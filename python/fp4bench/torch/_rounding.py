"""Quantises weights on their device, to the bytes that internal/quant writes on the CPU."""

import functools

import torch
from torch import Tensor

from fp4bench.torch._formats import E4M3, Format, Matrix, padded, to_bytes, to_words
from fp4bench.torch._operators import dtype_flag

# Weights are widened to f32 about this many at a time, which bounds the temporary memory.
BAND_ELEMENTS = 2**24
FP8_BLOCK = 128
MAX_E2M1, MAX_E4M3 = 6, 448


def quantised(weights: Tensor, form: Format) -> Matrix:
    """Rounds a stack of matrices, [count, N, K], to nearest."""
    dtype_flag(weights.dtype)
    weights = weights.detach()
    amax = torch.maximum(weights.amax((1, 2)), -weights.amin((1, 2))).float()
    largest = amax.max().cpu()
    if not largest.isfinite():
        raise ValueError("it cannot be quantised: it holds NaN or infinity")
    if form.is_integer and largest.to(form.dtype).isinf():
        raise ValueError(
            f"it cannot be quantised: its largest magnitude, {largest:g}, is past the range of {form.dtype}"
        )
    global_scale = divide(amax, MAX_E4M3 * MAX_E2M1)
    global_scale = torch.where(global_scale == 0, 1, global_scale)

    _, n, k = weights.shape
    matrices, rows = max(BAND_ELEMENTS // (n * k), 1), max(BAND_ELEMENTS // (k * FP8_BLOCK), 1) * FP8_BLOCK
    parts = [
        joined([round_band(band, form, own) for band in stack.split(rows, 1)], 1)
        for stack, own in zip(weights.split(matrices), global_scale.split(matrices), strict=True)
    ]
    return joined(parts, 0)._replace(global_scale=global_scale if form.name == "nvfp4" else None)


def joined(parts: list[Matrix], axis: int) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    return Matrix(*(None if each[0] is None else torch.cat(each, axis) for each in zip(*parts, strict=True)))


def divide(x: Tensor, divisor: float) -> Tensor:
    """On a GPU, x / number multiplies by a rounded reciprocal. Dividing by a tensor is IEEE."""
    return x / x.new_full((), divisor)


def round_band(band: Tensor, form: Format, global_scale: Tensor) -> Matrix:
    k = band.shape[-1]
    group = form.group_in(k)
    # Zeros fill a partial group. They change no scale, as every range holds 0.
    groups = padded(band.float().contiguous(), group).unflatten(-1, (-1, group))
    if form.is_integer:
        codes, scales, zeros = round_to_integers(groups, form)
        return Matrix(to_words(codes.flatten(-2)[..., :k], form.bits), scales, zeros)
    amax = groups.abs().amax(-1)
    if form.name == "nvfp4":
        g = global_scale[:, None, None]
        scales = (divide(amax, MAX_E2M1) / g).clamp(2**-6, MAX_E4M3).to(E4M3)
        factors = g.reciprocal() / scales.float()
        return Matrix(to_e2m1(groups * factors[..., None]), scales.view(torch.uint8))
    if form.name == "mxfp4":
        scales, divisors = e8m0_scales(amax, 2)
        return Matrix(to_e2m1(groups / divisors[..., None]), scales)
    scales, divisors = e8m0_scales(amax, 8) if form.name == "mxfp8" else f32_scales(amax, form)
    codes = (groups / divisors[..., None]).clamp_(-MAX_E4M3, MAX_E4M3).to(E4M3)
    return Matrix(codes.view(torch.uint8).flatten(-2)[..., :k], scales)


def round_to_integers(groups: Tensor, form: Format) -> tuple[Tensor, Tensor, Tensor]:
    top, limits = 2**form.bits - 1, torch.finfo(form.dtype)
    low, high = groups.amin(-1).clamp(max=0), groups.amax(-1).clamp(min=0)
    if form.symmetric:
        steps = divide(torch.maximum(high, -low), top / 2)
    else:
        steps = divide(high.double() - low.double(), top).float()
    steps = steps.to(form.dtype).float().clamp(min=limits.smallest_normal * limits.eps)
    zeros = (
        torch.full_like(steps, (top + 1) // 2) if form.symmetric else (-low / steps).round().clamp(max=top)
    )
    codes = (groups / steps[..., None]).round_().add_(zeros[..., None]).clamp_(0, top)
    return codes.to(torch.uint8), steps.to(form.dtype), zeros.to(torch.uint8)


def e8m0_scales(amax: Tensor, top_exponent: int) -> tuple[Tensor, Tensor]:
    """The scale bytes and their values, for codes whose largest power of two is 2^top_exponent."""
    exponents = ((amax.view(torch.int32) >> 23) - top_exponent).clamp(min=0)
    powers = (exponents << 23).clamp(min=1 << 22)  # byte 0 is 2^-127, which is subnormal in f32
    return exponents.to(torch.uint8), powers.view(torch.float32)


def f32_scales(amax: Tensor, form: Format) -> tuple[Tensor, Tensor]:
    """The scale of each block or channel, and that of each row's groups."""
    height = FP8_BLOCK if form.name == "fp8" else 1
    of_blocks = padded(amax.mT, height).unflatten(-1, (-1, height)).amax(-1).mT
    scales = divide(of_blocks, MAX_E4M3).clamp(min=1e-12)
    return scales, scales.repeat_interleave(height, 1)[:, : amax.shape[1]]


@functools.cache
def e2m1_bounds(device: torch.device) -> Tensor:
    """The largest magnitude that rounds to each code but the last. A tie goes to the even code."""
    ties = torch.tensor([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], dtype=torch.float32, device="cpu")
    ties.view(torch.int32)[1::2] -= 1
    return ties.to(device)


def to_e2m1(groups: Tensor) -> Tensor:
    x = groups.flatten(-2).nan_to_num_(MAX_E2M1)  # 0 times the infinite factor of a subnormal global scale
    magnitudes = torch.bucketize(x.abs(), e2m1_bounds(x.device), out_int32=True).to(torch.uint8)
    return to_bytes(magnitudes.add_(x.signbit().view(torch.uint8), alpha=8), 4)
