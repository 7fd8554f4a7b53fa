# The operator of fp4bench.torch, raced against the variant that it runs.
#
#   fp4bench gemv --variant tuned --kernel fp4bench_linear.py
#
# fp4bench workload: gemv
# fp4bench name: fp4bench-linear
# fp4bench requires: weights == "int4" && act_order == "no"
import torch

from fp4bench.torch import Linear


def prepare(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, k: int, n: int, group_size: int
) -> dict[str, object]:
    layer = Linear(k, n, "int4", group_size=group_size, dtype=scales.dtype, device="meta")
    layer.load_tensors(qweight=qweight, scales=scales, qzeros=qzeros)
    # The harness rotates through copies of the returned tensors, so the weights stay out of L2.
    return {"packed": layer.packed, "flags": layer.flags}


def run(a: torch.Tensor, packed: torch.Tensor, flags: str) -> torch.Tensor:
    return torch.ops.fp4bench.linear(a, [packed], flags)
