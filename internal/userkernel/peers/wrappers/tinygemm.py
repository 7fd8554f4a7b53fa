import torch

from unpacking import unpack


def pack_int4(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, k: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """PyTorch's int4 kernel computes (q - 8) * scale + offset, with the offset rounded to bf16."""
    codes, inner_k_tiles = unpack(qweight, 4, k), 8
    offsets = (8 - unpack(qzeros, 4, len(scales)).T.float()) * scales
    if codes.is_cuda:
        packed = torch._convert_weight_to_int4pack(codes[:, 0::2] << 4 | codes[:, 1::2], inner_k_tiles)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(codes.int(), inner_k_tiles)
    return packed, torch.stack([scales, offsets.bfloat16()], dim=2).contiguous()
