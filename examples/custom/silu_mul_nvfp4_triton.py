# One program for BLOCKS blocks of 16 in a row.   fp4bench custom silu_mul_nvfp4.py --kernel THIS_FILE.py
#
# fp4bench workload: silu_mul_nvfp4
# fp4bench name: triton
# fp4bench sweep: BLOCKS=64,128
import torch
import triton
import triton.language as tl


@triton.jit
def fp4_code(x: tl.tensor) -> tl.tensor:
    """FP4's step is 0.5 below 2, then 1, then 2. Adding 2^23 rounds the count of steps into the low bits."""
    m = tl.minimum(tl.abs(x), 6.0)
    steps = tl.minimum(tl.minimum(2 * m, m + 2), 0.5 * m + 4)
    sign = x.to(tl.uint32, bitcast=True) >> 31 << 3
    return (steps + 8388608.0).to(tl.uint32, bitcast=True) & 7 | sign


@triton.jit
def silu_mul_nvfp4(
    x: tl.tensor,
    global_scale: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    INTER: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    block = tl.program_id(1) * BLOCKS + tl.arange(0, BLOCKS)[:, None]
    inside = block < INTER // 16
    source = x + row * 2 * INTER + 16 * block + tl.arange(0, 16)[None, :]
    gate = tl.load(source, mask=inside, other=0).to(tl.float32)
    y = gate * tl.sigmoid(gate) * tl.load(source + INTER, mask=inside, other=0).to(tl.float32)

    overall = tl.load(global_scale)
    wanted = tl.minimum(tl.maximum(tl.max(tl.abs(y), 1, keep_dims=True) / (6 * overall), 1 / 64), 448.0)
    # Rounds to E4M3's 3 bits of mantissa. Its exponent has a bias of 7, and f32's of 127.
    bits = wanted.to(tl.uint32, bitcast=True)
    kept = (bits + 0x7FFFF + (bits >> 20 & 1)) >> 20
    block += row * (INTER // 16)
    tl.store(scales + block, (kept - (120 << 3)).to(tl.uint8), mask=inside)

    multiplier = 1 / ((kept << 20).to(tl.float32, bitcast=True) * overall)
    low, high = tl.split(tl.reshape(fp4_code(y * multiplier), (BLOCKS, 8, 2)))
    tl.store(codes + 8 * block + tl.arange(0, 8)[None, :], (low | high << 4).to(tl.uint8), mask=inside)


def run(
    x: torch.Tensor,
    global_scale: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    rows: int,
    inter: int,
    BLOCKS: int,
) -> None:
    grid = (rows, triton.cdiv(inter, 16 * BLOCKS))
    silu_mul_nvfp4[grid](x, global_scale, codes, scales.view(torch.uint8), inter, BLOCKS)
