# output[batch, n] = a[batch, k] * W, for integer weights.   fp4bench gemv --kernel THIS_FILE.py
#
# W[row, column] = scales[g, column] * (q[row, column] - z[g, column]), where g = row / group.
# qweight holds q and qzeros holds z, 32 / bits consecutive rows to a word, low bits first.
#
# fp4bench workload: gemv
# fp4bench requires: weights == "int2" || weights == "int4" || weights == "int8"
# fp4bench sweep: COLUMNS=32,64
import torch
import triton
import triton.language as tl


@triton.jit
def field(
    words: tl.tensor, rows: tl.tensor, columns: tl.tensor, n: tl.tensor, mask: tl.tensor, BITS: tl.constexpr
) -> tl.tensor:
    word = tl.load(words + (rows * BITS // 32).to(tl.int64) * n + columns, mask=mask, other=0)
    return word >> (rows * BITS % 32) & ((1 << BITS) - 1)


@triton.jit
def gemv(
    a: tl.tensor,
    qweight: tl.tensor,
    scales: tl.tensor,
    qzeros: tl.tensor,
    output: tl.tensor,
    k: tl.tensor,
    n: tl.tensor,
    GROUP: tl.constexpr,
    BITS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One program per COLUMNS outputs of one batch row."""
    token = tl.program_id(1).to(tl.int64)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    acc = tl.zeros((ROWS, COLUMNS), tl.float32)
    first = 0
    while first < k:
        rows = first + tl.arange(0, ROWS)[:, None]
        groups, mask = rows // GROUP, (rows < k) & (columns < n)
        level = field(qweight, rows, columns, n, mask, BITS) - field(qzeros, groups, columns, n, mask, BITS)
        scale = tl.load(scales + groups.to(tl.int64) * n + columns, mask=mask, other=0).to(tl.float32)
        acc += tl.load(a + token * k + rows, mask=rows < k, other=0).to(tl.float32) * (level * scale)
        first += ROWS
    total = tl.sum(acc, 0, keep_dims=True)
    tl.store(output + token * n + columns, total.to(output.dtype.element_ty), mask=columns < n)


def run(
    a: torch.Tensor,
    qweight: torch.Tensor,
    scales: torch.Tensor,
    qzeros: torch.Tensor,
    output: torch.Tensor,
    group: int,
    bits: int,
    COLUMNS: int,
) -> None:
    (batch, k), n = a.shape, output.shape[1]
    gemv[triton.cdiv(n, COLUMNS), batch](a, qweight, scales, qzeros, output, k, n, group, bits, 128, COLUMNS)
