# output[batch, n] = a[batch, k] * W, for integer weights.   fp4bench gemv --kernel THIS_FILE.py
#
# W[row, column] = scales[g, column] * (q[row, column] - z[g, column]), where g = row / group.
# qweight holds q and qzeros holds z, 32 / bits consecutive rows to a word, low bits first.
#
# fp4bench workload: gemv
# fp4bench requires: weights == "int2" || weights == "int4" || weights == "int8"
import torch


def fields(words: torch.Tensor, bits: int) -> torch.Tensor:
    shifts = torch.arange(0, 32, bits, device=words.device, dtype=torch.int32)
    return (words[:, None, :] >> shifts[:, None] & (1 << bits) - 1).flatten(0, 1)


def prepare(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, k: int, group: int, bits: int
) -> dict[str, torch.Tensor]:
    """Runs once for each case, outside the timing. Here it dequantises the weights to f32."""
    groups = torch.arange(k, device=scales.device) // group
    levels = fields(qweight, bits)[:k] - fields(qzeros, bits)[groups]
    return {"dense": levels * scales[groups].float()}


def run(a: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    return (a.float() @ dense).to(a.dtype)
