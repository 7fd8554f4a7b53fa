# output[m, inter] = silu(gate) * up, in block-scaled FP8.   fp4bench ffn --kernel THIS_FILE.py
#
# a is [m, hidden], with a scale for each 128 elements of a row. w is [2 * inter, hidden], gate rows
# and then up rows, with a scale for each block of 128 x 128.
#
# fp4bench workload: ffn
# fp4bench requires: stage == "gate-up" && activation == "silu"
# fp4bench sweep: COLUMNS=32,64
import torch
import triton
import triton.language as tl


@triton.jit
def project(
    a: tl.tensor,
    a_scales: tl.tensor,
    w: tl.tensor,
    w_scales: tl.tensor,
    rows: tl.tensor,
    w_rows: tl.tensor,
    BLOCKS: tl.constexpr,
) -> tl.tensor:
    """One tile of a @ w.T. FP8 converts exactly to f16, whose MMA accumulates in full f32."""
    acc = tl.zeros((rows.shape[0], w_rows.shape[1]), tl.float32)
    within = tl.arange(0, 128)
    for block in range(BLOCKS):
        x = tl.load(a + (rows * BLOCKS + block) * 128 + within[None, :]).to(tl.float16)
        y = tl.load(w + (w_rows * BLOCKS + block) * 128 + within[:, None]).to(tl.float16)
        x_scale = tl.load(a_scales + rows * BLOCKS + block)
        y_scale = tl.load(w_scales + w_rows // 128 * BLOCKS + block)
        acc += tl.dot(x, y) * (x_scale * y_scale)
    return acc


@triton.jit
def gate_up(
    a: tl.tensor,
    a_scales: tl.tensor,
    w: tl.tensor,
    w_scales: tl.tensor,
    output: tl.tensor,
    m: tl.tensor,
    inter: tl.tensor,
    BLOCKS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One program per output tile of 16 x COLUMNS."""
    rows = tl.program_id(1).to(tl.int64) * 16 + tl.arange(0, 16)[:, None]
    columns = tl.program_id(0).to(tl.int64) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    read_rows = tl.minimum(rows, m - 1)
    gate = project(a, a_scales, w, w_scales, read_rows, columns, BLOCKS)
    up = project(a, a_scales, w, w_scales, read_rows, inter + columns, BLOCKS)
    tl.store(output + rows * inter + columns, (gate * tl.sigmoid(gate) * up).to(tl.bfloat16), mask=rows < m)


def run(
    a: torch.Tensor,
    a_scales: torch.Tensor,
    w: torch.Tensor,
    w_scales: torch.Tensor,
    output: torch.Tensor,
    hidden: int,
    COLUMNS: int,
) -> None:
    m, inter = output.shape
    grid = inter // COLUMNS, triton.cdiv(m, 16)
    gate_up[grid](a, a_scales, w, w_scales, output, m, inter, hidden // 128, COLUMNS)
