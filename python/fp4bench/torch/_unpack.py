"""Reads a matrix back out of the packed layout, which kernels/weights/packed.cuh draws."""

import torch
from torch import Tensor

from fp4bench.torch._formats import E4M3, Format, Matrix, from_bytes, to_bytes, to_words

TILE_COLUMNS, TILE_K, TILE_MULTIPLE = 16, 128, 2


def unpacked(packed: Tensor, k: int, n: int, form: Format) -> Matrix:
    """The inverse of the repack kernel. The global scale is no part of `packed`."""
    k_tiles, tiles = -(-k // TILE_K), -(-n // (TILE_COLUMNS * TILE_MULTIPLE)) * TILE_MULTIPLE
    end = k_tiles * tiles * TILE_COLUMNS * TILE_K * form.bits // 8
    stored, groups = packed[:end].view(k_tiles, tiles, -1), -(-k // form.group_in(k))

    def tile_scales(rows: int, size: int) -> Tensor:
        return packed[end : end + rows * tiles * size].view(rows, tiles, size)

    if form.name in ("fp8", "fp8-channel"):
        codes = k_major_codes(stored)[:n, :k]
        if form.name == "fp8-channel":
            return Matrix(codes, tile_scales(1, 4 * TILE_COLUMNS).view(torch.float32).view(-1, 1)[:n])
        of_tiles = tile_scales(k_tiles, 8).view(torch.float32)[..., 0].T
        return Matrix(codes, of_tiles[: -(-n // TILE_COLUMNS) : TILE_K // TILE_COLUMNS])

    if form.is_integer:
        per_tile = max(TILE_K // form.group, 1) if groups > 1 else 1
        zero_bytes = 16 if form.bits == 8 else 8
        both = tile_scales(-(-groups // per_tile), per_tile * (32 + zero_bytes))
        scales, zeros = both.split([per_tile * 32, per_tile * zero_bytes], -1)
        zeros = from_bytes(zeros, form.bits).unflatten(-1, (8 * per_tile, -1))[..., :2]
        codes = codes_in_runs(from_bytes(stored, form.bits), form.bits, pairs_runs=per_tile < 4)[:n, :k]
        scales, zeros = (by_column(each)[:n, :groups] for each in (scales.view(form.dtype), zeros))
        return Matrix(to_words(codes, form.bits), scales, zeros)

    fields = stored if form.name == "mxfp8" else e2m1_fields(stored.view(torch.int16), form.dtype)
    codes = to_bytes(codes_in_runs(fields, form.bits, pairs_runs=False)[:n, :k], form.bits)
    if form.name != "nvfp4":
        return Matrix(codes, by_column(tile_scales(k_tiles, 64))[:n, :groups])
    # A row has its even blocks, and then its odd ones. A scale is stored times 128, as E5M3.
    e5m3 = by_column(tile_scales(k_tiles, 128).unflatten(-1, (8, 2, 4, 2)).transpose(3, 4))[:n, :groups]
    scales = (e5m3.to(torch.int16) << 7).view(torch.float16).float() / 128
    return Matrix(codes, scales.to(E4M3).view(torch.uint8))


def by_column(tiles: Tensor) -> Tensor:
    """Turns tiles of [row, index along K, upper or lower] into a matrix with a row for each column."""
    k_tiles, count = tiles.shape[:2]
    return tiles.reshape(k_tiles, count, 8, -1, 2).permute(1, 4, 2, 0, 3).reshape(count * TILE_COLUMNS, -1)


def codes_in_runs(fields: Tensor, bits: int, pairs_runs: bool) -> Tensor:
    k_tiles, count = fields.shape[:2]
    # A tile is [vector, row, quad lane, k in the run, place]. Vector and place give the run and the column.
    tiles = fields.reshape(k_tiles, count, bits // 2, 8, 4, 8, 16 // bits).permute(0, 1, 3, 4, 5, 2, 6)
    tiles = tiles.reshape(k_tiles, count, 8, 4, 8, 2, 2, 2)  # ..., run / 2, run % 2, upper or lower
    return by_column(tiles.permute(0, 1, 2, 5, *((3, 6) if pairs_runs else (6, 3)), 4, 7))


def k_major_codes(stored: Tensor) -> Tensor:
    lanes = [lane ^ lane // 8 for lane in range(32)]
    vectors = stored.unflatten(-1, (2, 2, 32, 16))[..., lanes, :]  # upper or lower, half of the K tile, lane
    return by_column(vectors.unflatten(4, (8, 4)).permute(0, 1, 4, 3, 5, 6, 2))


def e2m1_fields(half_words: Tensor, dtype: torch.dtype) -> Tensor:
    """E2M1Codes in kernels/weights/fp4.cuh defines the positions."""
    magnitudes = (9, 6, 3, 0) if dtype == torch.float16 else (6, 3, 9, 0)
    fields = [
        (half_words >> magnitude & 7 | (half_words >> sign & 1) << 3).to(torch.uint8)
        for magnitude, sign in zip(magnitudes, (15, 12, 14, 13), strict=True)
    ]
    return torch.stack(fields, -1).flatten(-2)
