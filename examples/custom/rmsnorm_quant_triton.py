# One program for each row.   fp4bench custom rmsnorm_quant.py --kernel THIS_FILE.py
#
# fp4bench workload: rmsnorm_quant
# fp4bench name: triton
# fp4bench requires: hidden <= 32768
# fp4bench sweep: WARPS=4,8
import torch
import triton
import triton.language as tl


@triton.jit
def rmsnorm_quant(
    x: tl.tensor,
    gamma: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    hidden: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    row, column = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside = column < hidden
    values = tl.load(x + row * hidden + column, mask=inside, other=0).to(tl.float32)
    weighted = values * tl.load(gamma + column, mask=inside, other=0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(values * values) / hidden + 1e-6)
    scale = tl.maximum(tl.max(tl.abs(weighted)) * rstd / 448, 1e-12)
    tl.store(scales + row, scale)
    # Rounds to 3 bits of mantissa first, as the conversion in Triton's interpreter can drop the carry.
    bits = (weighted * (rstd / scale)).to(tl.uint32, bitcast=True)
    rounded = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20 << 20).to(tl.float32, bitcast=True)
    tl.store(codes + row * hidden + column, rounded.to(tl.float8e4nv), mask=inside)


def run(
    x: torch.Tensor,
    gamma: torch.Tensor,
    codes: torch.Tensor,
    scales: torch.Tensor,
    rows: int,
    hidden: int,
    WARPS: int,
) -> None:
    rmsnorm_quant[(rows,)](x, gamma, codes, scales, hidden, triton.next_power_of_2(hidden), num_warps=WARPS)
