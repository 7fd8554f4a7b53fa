# output[m, inter] = silu(gate) * up, in block-scaled FP8.   fp4bench ffn --kernel THIS_FILE.py
#
# a is [m, hidden], with a scale for each 128 elements of a row. w is [2 * inter, hidden], gate rows
# and then up rows, with a scale for each block of 128 x 128.
#
# fp4bench workload: ffn
# fp4bench requires: stage == "gate-up" && activation == "silu"
import torch

BLOCK = 128


def prepare(w: torch.Tensor, w_scales: torch.Tensor) -> dict[str, torch.Tensor]:
    """Runs once for each case, outside the timing. Here it dequantises the weights to f32."""
    return {"dense": w.float() * w_scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)}


def run(a: torch.Tensor, a_scales: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    x = a.float() * a_scales.repeat_interleave(BLOCK, 1)
    gate, up = (x @ dense.T).bfloat16().float().chunk(2, dim=1)
    return (torch.nn.functional.silu(gate) * up).bfloat16()
