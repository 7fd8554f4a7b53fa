# Packs a tensor to NVFP4.   fp4bench quantize --kernel THIS_FILE.py
#
# Bytes are checked exactly, so the divisions must stay true divisions, in this order. Triton's / is approximate.
#
# fp4bench workload: quantize
# fp4bench requires: scheme == "nvfp4" && amax == "given" && recipe == "torchao"
# fp4bench sweep: BLOCKS=64,256
import torch
import triton
import triton.language as tl


@triton.jit
def fp4_code(x: tl.tensor) -> tl.tensor:
    """Codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and 8 is the sign. A tie goes to the even code."""
    m = tl.abs(x)
    sign = x.to(tl.uint32, bitcast=True) >> 31 << 3
    return sign + (m > 0.25) + (m >= 0.75) + (m > 1.25) + (m >= 1.75) + (m > 2.5) + (m >= 3.5) + (m > 5)


@triton.jit
def round_to_e4m3(x: tl.tensor) -> tl.tensor:
    """Keeps 3 bits of an f32's mantissa, with ties to even. x is within E4M3's normal range."""
    bits = x.to(tl.uint32, bitcast=True)
    return ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20 << 20).to(tl.float32, bitcast=True)


@triton.jit
def quantize(
    source: tl.tensor,
    amax: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    global_scale: tl.tensor,
    count: tl.tensor,
    BLOCKS: tl.constexpr,
) -> None:
    """One program per BLOCKS blocks of 16 elements. Each becomes 8 bytes of codes and one scale."""
    overall = tl.div_rn(tl.load(amax), 448.0 * 6)
    overall = tl.where(overall == 0, 1.0, overall)
    if tl.program_id(0) == 0:
        tl.store(global_scale, overall)

    block = tl.program_id(0).to(tl.int64) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    x = tl.load(source + 16 * block + tl.arange(0, 16)[None, :], mask=block < count, other=0).to(tl.float32)
    largest = tl.max(tl.abs(x), 1, keep_dims=True)
    scale = round_to_e4m3(tl.minimum(tl.maximum(tl.div_rn(tl.div_rn(largest, 6.0), overall), 1 / 64), 448.0))
    # E4M3's exponent has a bias of 7, and f32's of 127.
    scale_code = (scale.to(tl.uint32, bitcast=True) >> 20) - (120 << 3)
    tl.store(scales + block, scale_code.to(tl.uint8), mask=block < count)

    multiplier = tl.div_rn(tl.div_rn(1.0, overall), scale)
    low, high = tl.split(tl.reshape(fp4_code(x * multiplier), (BLOCKS, 8, 2)))
    tl.store(codes + 8 * block + tl.arange(0, 8)[None, :], (low | high << 4).to(tl.uint8), mask=block < count)


def run(
    input: torch.Tensor,
    amax: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    global_scale: torch.Tensor,
    BLOCKS: int,
) -> None:
    count = scales.numel()
    quantize[(triton.cdiv(count, BLOCKS),)](input, amax, codes, scales, global_scale, count, BLOCKS)
