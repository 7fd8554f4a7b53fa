# RMSNorm, then FP8 with a scale for each row.   fp4bench custom THIS_FILE.py --set rows=1,16,256
#
# A kernel states `fp4bench workload:` with this file's stem, and takes the sizes and tensors by name.
# fp4bench sets PyTorch's default device and its seed.
import torch

SIZES = {"rows": 16, "hidden": 4096}


def weights(hidden: int) -> dict[str, torch.Tensor]:
    """Optional. It is called once for each case."""
    return {"gamma": (1 + 0.1 * torch.randn(hidden)).bfloat16()}


def activations(rows: int, hidden: int) -> dict[str, torch.Tensor]:
    """It is called anew for each pass. Rows differ in scale, so that a kernel cannot mix them up."""
    return {"x": (torch.randn(rows, hidden) * torch.randn(rows, 1).exp()).bfloat16()}


def reference(x: torch.Tensor, gamma: torch.Tensor) -> dict[str, torch.Tensor]:
    """It returns a dict of outputs, or one tensor, which is named `output`."""
    y = exact(x.float(), gamma.float())
    scales = (y.abs().amax(-1, keepdim=True) / 448).clamp(min=1e-12)
    return {"codes": (y / scales).clamp(-448, 448).to(torch.float8_e4m3fn), "scales": scales}


# Right kernels give different codes, so these two say what the codes stand for. Without them, a real
# output is compared with the reference on f64 inputs, and codes and integers must be equal.
def exact(x: torch.Tensor, gamma: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * gamma


def decode(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return codes.float() * scales
