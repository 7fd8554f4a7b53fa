# silu(gate) * up, then NVFP4 with a static global scale.   fp4bench custom THIS_FILE.py --set rows=1,16,256
import torch

SIZES = {"rows": 16, "inter": 14336}

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def weights() -> dict[str, torch.Tensor]:
    """Calibrated for values of up to 64."""
    return {"global_scale": torch.full((1,), 64 / (448 * 6))}


def activations(rows: int, inter: int) -> dict[str, torch.Tensor]:
    """Each row is the gate, then up."""
    assert inter % 16 == 0, "NVFP4 has blocks of 16"
    return {"x": torch.randn(rows, 2 * inter).bfloat16()}


def exact(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def reference(x: torch.Tensor, global_scale: torch.Tensor) -> dict[str, torch.Tensor]:
    blocks = exact(x.float()).unflatten(-1, (-1, 16))
    scales = (blocks.abs().amax(-1) / (6 * global_scale)).clamp(2**-6, 448).to(torch.float8_e4m3fn)
    scaled = (blocks / (scales.float() * global_scale)[..., None]).flatten(-2)
    # FP4's step is 0.5 below 2, then 1, then 2.
    m = scaled.abs()
    steps = torch.where(m < 2, (2 * m).round(), torch.where(m < 4, m.round() + 2, (m / 2).round() + 4))
    codes = (steps.clamp(max=7) + 8 * (scaled < 0)).to(torch.uint8)
    return {"codes": codes[:, 0::2] | codes[:, 1::2] << 4, "scales": scales}


def decode(codes: torch.Tensor, scales: torch.Tensor, global_scale: torch.Tensor) -> torch.Tensor:
    values = FP4_VALUES[torch.stack([codes & 15, codes >> 4], -1).flatten(-2).long()]
    return values * (scales.float() * global_scale).repeat_interleave(16, -1)
