# PyTorch's linear, on int4 weights dequantised to 16 bits.   fp4bench gemv --kernel linear.py
#
# fp4bench workload: gemv
# fp4bench name: pytorch-linear
# fp4bench requires: weights == "int4" && data == ""
import torch
from int4 import nibbles

# Otherwise cuBLAS may reduce split-K partial sums in 16 bits.
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def prepare(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, k: int, group: int
) -> dict[str, torch.Tensor]:
    groups = torch.arange(k, device=scales.device) // group
    weights = (nibbles(qweight)[:k] - nibbles(qzeros)[groups]) * scales[groups].float()
    return {"weight": weights.T.to(scales.dtype).contiguous()}


def run(a: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.linear(a, weight)
