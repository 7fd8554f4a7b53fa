# output[token] = the sum over its experts of weight * down(silu(gate) * up).   fp4bench moe --kernel THIS_FILE.py
#
# Each projection has gemv's qweight, scales and qzeros, stacked by expert. An expert id of -1 is skipped.
# This is a grouped GEMM: tokens are sorted by expert, so that a tile of them shares each weight load.
#
# fp4bench workload: moe
# fp4bench requires: weights == "int4" && activation == "silu" && swiglu_limit == 0
# fp4bench sweep: COLUMNS=32,64
import torch
import triton
import triton.language as tl


@triton.jit
def nibble(words: tl.tensor, rows: tl.tensor, columns: tl.tensor, n: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(words + (rows // 8).to(tl.int64) * n + columns, mask=mask, other=0) >> (rows % 8 * 4) & 15


@triton.jit
def grouped(
    inputs: tl.tensor,
    qweight: tl.tensor,
    scales: tl.tensor,
    qzeros: tl.tensor,
    products: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    k: tl.tensor,
    n: tl.tensor,
    assignments_per_input: tl.tensor,
    GROUP: tl.constexpr,
    ASSIGNMENTS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One program per expert and N tile, looping over the tokens routed to that expert."""
    expert, groups = tl.program_id(0).to(tl.int64), tl.cdiv(k, GROUP)
    qweight += expert * tl.cdiv(k, 8) * n
    scales += expert * groups * n
    qzeros += expert * tl.cdiv(groups, 8) * n
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    start, end = tl.load(starts + expert), tl.load(starts + expert + 1)
    while start < end:
        places = start + tl.arange(0, ASSIGNMENTS)[:, None]
        assignments = tl.load(order + places, mask=places < end, other=0)
        own_inputs = inputs + assignments // assignments_per_input * k
        acc = tl.zeros((ASSIGNMENTS, COLUMNS), tl.float32)
        first = 0
        while first < k:
            along_k = first + tl.arange(0, ROWS)
            a = tl.load(own_inputs + along_k[None, :], mask=(places < end) & (along_k[None, :] < k), other=0)
            rows = along_k[:, None]
            mask = (rows < k) & (columns < n)
            level = nibble(qweight, rows, columns, n, mask) - nibble(qzeros, rows // GROUP, columns, n, mask)
            scale = tl.load(scales + (rows // GROUP).to(tl.int64) * n + columns, mask=mask, other=0).to(
                tl.float32
            )
            acc += tl.dot(a, (level * scale).to(a.dtype))
            first += ROWS
        tl.store(products + assignments * n + columns, acc, mask=(places < end) & (columns < n))
        start += ASSIGNMENTS


def run(
    x: torch.Tensor,
    expert_ids: torch.Tensor,
    expert_weights: torch.Tensor,
    gate_qweight: torch.Tensor,
    gate_scales: torch.Tensor,
    gate_qzeros: torch.Tensor,
    up_qweight: torch.Tensor,
    up_scales: torch.Tensor,
    up_qzeros: torch.Tensor,
    down_qweight: torch.Tensor,
    down_scales: torch.Tensor,
    down_qzeros: torch.Tensor,
    experts: int,
    top_k: int,
    group: int,
    COLUMNS: int,
) -> torch.Tensor:
    ids, order = expert_ids.flatten().sort()
    starts = torch.searchsorted(ids, torch.arange(experts + 1, device=x.device, dtype=ids.dtype))

    def project(inputs: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        k, n = inputs.shape[1], weights[0].shape[2]
        if not inputs.is_cuda:
            inputs = inputs.float()  # Triton's interpreter cannot multiply bf16
        products = torch.zeros(len(ids), n, device=x.device)
        launch = grouped[experts, triton.cdiv(n, COLUMNS)]
        launch(
            inputs, *weights, products, order, starts, k, n, len(ids) // len(inputs), group, 16, 64, COLUMNS
        )
        return products

    gate, up = (
        project(x, gate_qweight, gate_scales, gate_qzeros),
        project(x, up_qweight, up_scales, up_qzeros),
    )
    results = project(
        (torch.nn.functional.silu(gate) * up).to(x.dtype), down_qweight, down_scales, down_qzeros
    )
    return (results.unflatten(0, (-1, top_k)) * expert_weights[:, :, None]).sum(1).to(x.dtype)
