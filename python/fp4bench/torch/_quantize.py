"""The operator of the quantize workload."""

from typing import NamedTuple

import torch
from torch import Tensor

from fp4bench.torch._formats import E4M3, WHOLE_ROW
from fp4bench.torch._launches import tuned_pass
from fp4bench.torch._operators import dense, dtype_flag, flags_of, refuse_gradients, register


class Scheme(NamedTuple):
    codes: torch.dtype  # uint8 holds two E2M1 codes
    scales: torch.dtype | None
    # The elements of a row that share a scale, or without scales a byte. Only an F32 scale's may be partial.
    block: int


SCHEMES = {
    "nvfp4": Scheme(torch.uint8, torch.uint8, 16),
    "mxfp4": Scheme(torch.uint8, torch.uint8, 32),
    "e2m1": Scheme(torch.uint8, None, 2),
    "fp8-block": Scheme(E4M3, torch.float32, 128),
    "fp8-token": Scheme(E4M3, torch.float32, WHOLE_ROW),
    "fp8-tensor": Scheme(E4M3, None, 1),
    "int8-token": Scheme(torch.int8, torch.float32, WHOLE_ROW),
    "mxfp8": Scheme(E4M3, torch.uint8, 32),
}
WITH_GLOBAL_SCALE = ("nvfp4", "fp8-tensor")


class Quantized(NamedTuple):
    """The tensors of `fp4bench quantize`. A tensor that the scheme lacks is None."""

    codes: Tensor
    scales: Tensor | None = None
    global_scale: Tensor | None = None


def output_names(scheme: str) -> list[str]:
    present = (True, SCHEMES[scheme].scales is not None, scheme in WITH_GLOBAL_SCALE)
    return [name for name, is_present in zip(Quantized._fields, present, strict=True) if is_present]


def quantize_outputs(x: Tensor, scheme: str, recipe: str, amax: Tensor | None) -> list[Tensor]:
    dtype_flag(x.dtype)
    if scheme not in SCHEMES:
        raise ValueError(f"there is no scheme {scheme!r}: choose from {', '.join(SCHEMES)}")
    codes, scales, block = SCHEMES[scheme]
    multiple = 1 if scales == torch.float32 else block
    if x.dim() == 0 or x.shape[-1] % multiple != 0:
        raise ValueError(
            f"{scheme} needs rows of a multiple of {multiple}, and the shape is {tuple(x.shape)}"
        )
    if amax is None and scheme == "fp8-tensor":
        raise ValueError("fp8-tensor has a static scale: give the amax of your calibration")
    if amax is not None and (scheme not in WITH_GLOBAL_SCALE or amax.numel() != 1 or amax.device != x.device):
        raise ValueError(f"amax is for nvfp4 and fp8-tensor alone, and is one number on {x.device}")
    *rows, k = x.shape
    outputs = [x.new_empty((*rows, k // 2 if codes == torch.uint8 else k), dtype=codes)]
    if scales is not None:
        outputs.append(
            x.new_empty((*rows, 1 if block == WHOLE_ROW else (k + block - 1) // block), dtype=scales)
        )
    if scheme in WITH_GLOBAL_SCALE:
        outputs.append(x.new_empty(1, dtype=torch.float32))
    return outputs


def run_quantize(x: Tensor, scheme: str, recipe: str, amax: Tensor | None) -> list[Tensor]:
    outputs = quantize_outputs(x, scheme, recipe, amax)
    if x.numel() == 0:
        return [output.fill_(1) for output in outputs]  # the global scale of a tensor of zeros
    operands = dict(zip(output_names(scheme), outputs, strict=True), input=dense(x))
    if amax is not None:
        operands["amax"] = amax.float().view(1)
    if scheme == "fp8-tensor":  # whose kernel reads the scale
        scale = operands["global_scale"].fill_(torch.finfo(E4M3).max)
        torch.div(operands["amax"], scale, out=scale).clamp_(min=1e-12)
    flags = flags_of(x.dtype, scheme=scheme, recipe=recipe, amax="compute" if amax is None else "given")
    rows = {"k": x.shape[-1]} if SCHEMES[scheme].scales == torch.float32 else {}
    work = tuned_pass(x.device, "quantize", flags, size=x.numel(), **rows)
    work.run({name: tensor.data_ptr() for name, tensor in operands.items()})
    return outputs


register(
    "quantize(Tensor x, str scheme, str recipe, Tensor? amax) -> Tensor[]", quantize_outputs, run_quantize
)


def quantize(
    x: Tensor, scheme: str = "nvfp4", *, recipe: str = "torchao", amax: Tensor | None = None
) -> Quantized:
    """Quantises along the last axis.

    `amax` is the magnitude that the global scale is for. fp8-tensor needs it. Without it, nvfp4 first finds
    the largest finite magnitude.
    """
    refuse_gradients(x)
    outputs = torch.ops.fp4bench.quantize.default(x, scheme, recipe, amax)
    return Quantized(**dict(zip(output_names(scheme), outputs, strict=True)))
