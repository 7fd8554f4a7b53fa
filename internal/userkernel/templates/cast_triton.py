# Rounds each element to the nearest FP4 (E2M1) value.   fp4bench cast --kernel THIS_FILE.py
#
# fp4bench workload: cast
# fp4bench sweep: BLOCK=1024,4096
import torch
import triton
import triton.language as tl


@triton.jit
def round_to_fp4(source: tl.tensor, target: tl.tensor, size: tl.tensor, BLOCK: tl.constexpr) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + index, mask=index < size).to(tl.float32)
    magnitude = tl.minimum(tl.abs(x), 6.0)
    # Magic-number rounding: at 2^23 * step an f32's ulp is the FP4 step, so the add rounds ties to even.
    offset = tl.where(magnitude < 2, 0.5, tl.where(magnitude < 4, 1.0, 2.0)) * 8388608.0
    rounded = magnitude + offset - offset
    sign = x.to(tl.uint32, bitcast=True) >> 31 << 31
    signed = (rounded.to(tl.uint32, bitcast=True) | sign).to(tl.float32, bitcast=True)
    tl.store(target + index, signed.to(target.dtype.element_ty), mask=index < size)


def run(input: torch.Tensor, output: torch.Tensor, size: int, BLOCK: int) -> None:
    round_to_fp4[(triton.cdiv(size, BLOCK),)](input, output, size, BLOCK)
