"""Exports a Triton FP4 cast to the current folder.

python3 cast.py
fp4bench cast --kernel triton.cubin
"""

from pathlib import Path

import torch
import triton
import triton.language as tl

from export import export

BLOCK = 2048


@triton.jit
def round_to_fp4(source: tl.tensor, target: tl.tensor, size: tl.int64, block: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    x = tl.load(source + index, mask=index < size).to(tl.float32)
    magnitude = tl.minimum(tl.abs(x), 6.0)
    # Magic-number rounding: at 2^23 * step an f32's ulp is the FP4 step, so the add rounds ties to even.
    offset = tl.where(magnitude < 2, 0.5, tl.where(magnitude < 4, 1.0, 2.0)) * 8388608.0
    rounded = magnitude + offset - offset
    sign = x.to(tl.uint32, bitcast=True) >> 31 << 31
    signed = (rounded.to(tl.uint32, bitcast=True) | sign).to(tl.float32, bitcast=True)
    tl.store(target + index, signed.to(tl.bfloat16), mask=index < size)


def main() -> None:
    x = torch.zeros(BLOCK, dtype=torch.bfloat16, device="cuda")
    compiled = round_to_fp4[(1,)](x, torch.empty_like(x), x.numel(), BLOCK)
    directives = {
        "workload": "cast",
        # Triton compiled for this launch: its dtype, and a size that 16 divides.
        "requires": 'dtype == "bf16" && size % 16 == 0',
        "grid": f"cdiv(size, {BLOCK})",
    }
    export(compiled, Path("triton.cubin"), ["input", "output", "size"], directives)


if __name__ == "__main__":
    main()
