# torchao's NVFP4 and MX quantisers, under torch.compile.
#
# fp4bench workload: quantize
# fp4bench requires: scheme == "nvfp4" || scheme == "mxfp4" || scheme == "mxfp8", recipe == "torchao", dtype != "f16", scheme != "mxfp8" || compute_capability == 0 || compute_capability >= 89
# fp4bench scale-layout: swizzled
import torch
import torch._inductor.config
from torchao.prototype.mx_formats import nvfp4_tensor
from torchao.prototype.mx_formats.mx_tensor import to_mx
from torchao.prototype.mx_formats.utils import to_blocked

# Bytes are checked exactly, against those that torchao writes on the CPU. On a GPU, Triton's default division is
# approximate, and one by a constant multiplies by the reciprocal. So the constant 6 becomes a tensor below.
torch._inductor.config.eager_numerics.division_rounding = True


def prepare(compute_capability: int) -> dict[str, torch.Tensor]:
    return {"six": torch.tensor(6.0, device="cuda" if compute_capability else "cpu")}


@torch.compile(fullgraph=True)
def quantise(
    rows: torch.Tensor, amax: torch.Tensor | None, scheme: str, swizzled: bool
) -> dict[str, torch.Tensor]:
    outputs = {}
    if scheme == "nvfp4":
        amax = rows.abs().max() if amax is None else amax
        outputs["global_scale"] = torch.where(amax == 0, 1, nvfp4_tensor.per_tensor_amax_to_scale(amax))
        # An f32 reciprocal stays approximate. An f64 scalar's is exact, and promotes no tensor.
        scalar = outputs["global_scale"].double().reshape(())
        scales, codes = nvfp4_tensor.nvfp4_quantize(rows, per_tensor_scale=scalar)
    else:
        scales, codes = to_mx(rows, torch.float4_e2m1fn_x2 if scheme == "mxfp4" else torch.float8_e4m3fn, 32)
    scales = scales.view(torch.uint8)
    return outputs | {"codes": codes, "scales": to_blocked(scales) if swizzled else scales}


def run(
    input: torch.Tensor,
    six: torch.Tensor,
    scheme: str,
    scale_layout: str,
    k: int = 0,
    amax: torch.Tensor | str | None = None,
) -> dict[str, torch.Tensor]:
    nvfp4_tensor.F4_E2M1_MAX = six
    rows = input.view(-1, k or (16 if scheme == "nvfp4" else 32))
    given = amax if isinstance(amax, torch.Tensor) else None
    outputs: dict[str, torch.Tensor] = quantise(rows, given, scheme, scale_layout == "swizzled")
    return outputs
