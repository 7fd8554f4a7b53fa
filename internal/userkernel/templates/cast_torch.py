# Rounds each element to the nearest FP4 (E2M1) value.   fp4bench cast --kernel THIS_FILE.py
#
# fp4bench workload: cast
import torch


def run(input: torch.Tensor) -> torch.Tensor:
    # The values are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. round rounds ties to even.
    magnitude = input.float().abs().clamp(max=6)
    step = torch.where(magnitude < 2, 0.5, torch.where(magnitude < 4, 1.0, 2.0))
    return ((magnitude / step).round() * step).copysign(input).to(input.dtype)
