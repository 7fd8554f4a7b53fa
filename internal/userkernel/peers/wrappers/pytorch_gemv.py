# PyTorch's own GEMMs: linear, the int4 kernel, _scaled_mm and _int_mm. PyTorch has no activation quantiser,
# so it gets fp4bench's codes. The int4 kernel's rounded offsets rule out the exact cases of `verify`.
#
# fp4bench workload: gemv
# fp4bench requires: act_quant == "none" && (weights == "int4" || weights == "16bit") || weights == "fp8-channel" && (act_quant == "fp8-token" || act_quant == "fp8-tensor") || weights == "fp8" && act_quant == "fp8-block" || weights == "int8" && act_quant == "int8-token", weights != "int4" || dtype == "bf16", weights != "int4" || group >= 32 && group <= 256 && k % 256 == 0 && data == "", weights != "int8" || symmetric == "yes" && group >= k, weights != "fp8" || compute_capability == 90 && k % 512 == 0 && n % 128 == 0, weights != "fp8-channel" || compute_capability >= 89, weights == "16bit" || k % 16 == 0 && n % 16 == 0 && compute_capability != 75, FAST_ACCUM == "False" || weights == "fp8-channel"
# fp4bench sweep: FAST_ACCUM=False,True
import torch

from tinygemm import pack_int4
from unpacking import unpack

# Otherwise cuBLAS may reduce split-K partial sums in 16 bits, which `dense` does not allow it either.
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False


def prepare(weights: str, k: int, **given: torch.Tensor) -> dict[str, torch.Tensor | None]:
    if weights == "16bit":
        return {"weight": given["w"], "scale": None}
    if weights == "int4":
        weight, scale = pack_int4(given["qweight"], given["scales"], given["qzeros"], k)
        return {"weight": weight, "scale": scale}
    if weights == "int8":
        return {"weight": (unpack(given["qweight"], 8, k) ^ 128).view(torch.int8), "scale": given["scales"]}
    return {"weight": given["codes"], "scale": given["scales"]}


def padded(codes: torch.Tensor, rows: int) -> torch.Tensor:
    """The added rows are left uninitialised, as their outputs are dropped."""
    if len(codes) == rows:
        return codes
    longer = codes.new_empty(rows, codes.shape[1])
    longer[: len(codes)] = codes
    return longer


@torch.compile(fullgraph=True)
def rescale(sums: torch.Tensor, a_scales: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (sums * a_scales * scale).to(scale.dtype)


def run(
    a: torch.Tensor,
    weight: torch.Tensor,
    scale: torch.Tensor,
    weights: str,
    group: int,
    batch: int,
    FAST_ACCUM: bool,
    a_codes: torch.Tensor | None = None,
    a_scales: torch.Tensor | None = None,
) -> torch.Tensor:
    if weights == "16bit":
        return torch.nn.functional.linear(a, weight)
    if a_codes is None or a_scales is None:
        int4_mm = torch._weight_int4pack_mm if a.is_cuda else torch._weight_int4pack_mm_for_cpu
        return int4_mm(a, weight, group, scale)
    if weights == "int8":  # _int_mm takes no fewer than 17 rows
        sums = torch._int_mm(padded(a_codes, 32) if batch < 17 else a_codes, weight.T)
        return rescale(sums[:batch], a_scales, scale)
    if weights == "fp8":  # block scaling takes rows in fours, and their scales column-major
        rows = batch + -batch % 4
        by_column = a_scales.new_empty(a_scales.shape[1], rows).T
        by_column[:batch] = a_scales
        return torch._scaled_mm(padded(a_codes, rows), weight.T, by_column, scale.T, out_dtype=a.dtype)[
            :batch
        ]
    return torch._scaled_mm(
        a_codes, weight.T, a_scales, scale.T, out_dtype=a.dtype, use_fast_accum=FAST_ACCUM
    )
