# output[token] = the sum over its experts of weight * down(silu(gate) * up).   fp4bench moe --kernel THIS_FILE.py
#
# Each projection has gemv's qweight, scales and qzeros, stacked by expert. An expert id of -1 is skipped.
#
# fp4bench workload: moe
# fp4bench requires: weights == "int4" && activation == "silu" && swiglu_limit == 0
import torch


def nibbles(words: torch.Tensor) -> torch.Tensor:
    shifts = torch.arange(0, 32, 4, device=words.device, dtype=torch.int32)
    return (words[:, :, None, :] >> shifts[:, None] & 15).flatten(1, 2)


def dequantise(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, k: int, group: int
) -> torch.Tensor:
    groups = torch.arange(k, device=scales.device) // group
    return (nibbles(qweight)[:, :k] - nibbles(qzeros)[:, groups]) * scales[:, groups].float()


def prepare(
    gate_qweight: torch.Tensor,
    gate_scales: torch.Tensor,
    gate_qzeros: torch.Tensor,
    up_qweight: torch.Tensor,
    up_scales: torch.Tensor,
    up_qzeros: torch.Tensor,
    down_qweight: torch.Tensor,
    down_scales: torch.Tensor,
    down_qzeros: torch.Tensor,
    hidden: int,
    inter: int,
    group: int,
) -> dict[str, torch.Tensor]:
    """Runs once for each case, outside the timing. Here it dequantises the weights to f32."""
    return {
        "gate": dequantise(gate_qweight, gate_scales, gate_qzeros, hidden, group),
        "up": dequantise(up_qweight, up_scales, up_qzeros, hidden, group),
        "down": dequantise(down_qweight, down_scales, down_qzeros, inter, group),
    }


def run(
    x: torch.Tensor,
    expert_ids: torch.Tensor,
    expert_weights: torch.Tensor,
    gate: torch.Tensor,
    up: torch.Tensor,
    down: torch.Tensor,
) -> torch.Tensor:
    """Runs every expert on every token: reading the routing on the host would break graph capture."""
    chosen = expert_ids == torch.arange(len(gate), device=x.device)[:, None, None]
    shares = (chosen * expert_weights).sum(2, keepdim=True)
    gated = torch.nn.functional.silu(x.float() @ gate) * (x.float() @ up)
    return (shares * (gated @ down)).sum(0).to(x.dtype)
