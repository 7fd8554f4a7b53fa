import torch


def unpack(words: torch.Tensor, bits: int, rows: int) -> torch.Tensor:
    """From qweight or qzeros, I32 [..., words, N], to U8 [..., N, rows]."""
    fields = [(words.mT >> shift & 2**bits - 1).to(torch.uint8) for shift in range(0, 32, bits)]
    return torch.stack(fields, dim=-1).flatten(-2)[..., :rows].contiguous()
