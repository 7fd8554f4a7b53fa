# Packs a tensor to NVFP4.   fp4bench quantize --kernel THIS_FILE.py
#
# Bytes are checked exactly, so the divisions must stay true divisions, in this order.
#
# fp4bench workload: quantize
# fp4bench requires: scheme == "nvfp4" && amax == "given" && recipe == "torchao"
import torch


def divide(x: torch.Tensor, number: float) -> torch.Tensor:
    """On a GPU, x / number would multiply by the reciprocal."""
    return x / x.new_full((), number)


def fp4_codes(x: torch.Tensor) -> torch.Tensor:
    """Codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and 8 is the sign. A tie goes to the even code."""
    magnitude, codes = x.abs(), x.signbit().to(torch.uint8) << 3
    for tie_down in 0.25, 1.25, 2.5, 5:
        codes += magnitude > tie_down
    for tie_up in 0.75, 1.75, 3.5:
        codes += magnitude >= tie_up
    return codes


def run(input: torch.Tensor, amax: torch.Tensor) -> dict[str, torch.Tensor]:
    global_scale = divide(amax, 448 * 6)
    global_scale = torch.where(global_scale == 0, 1.0, global_scale)
    blocks = input.float().reshape(-1, 16)
    largest = blocks.abs().amax(dim=1, keepdim=True)
    scales = (divide(largest, 6) / global_scale).clamp(1 / 64, 448).to(torch.float8_e4m3fn)
    codes = fp4_codes(blocks * (1 / global_scale / scales.float()))
    return {"codes": codes[:, 0::2] | codes[:, 1::2] << 4, "scales": scales, "global_scale": global_scale}
