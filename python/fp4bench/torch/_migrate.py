"""Migrates packed weights that an earlier release saved. kernels/weights/packed.cuh draws today's layout."""

from torch import Tensor

from fp4bench.torch._operators import Shape

FIRST_LAYOUT = 1
FP8_TILE_BYTES = 2048


def migrated(weights: Tensor, name: str, shape: Shape) -> Tensor:
    """From layout 1, which differs only in the order of an FP8 tile's bytes."""
    if shape.params["weights"] != "fp8" or name not in shape.dtype_dependent:
        return weights
    weights = weights.clone()
    codes = shape.dtype_dependent[name]["offset"]  # the tile scales follow them
    for matrix in weights.view(int(shape.params.get("experts", 1)), -1):
        tiles = matrix[:codes].view(-1, FP8_TILE_BYTES)
        tiles.copy_(k_major(tiles))
    return weights


def k_major(tiles: Tensor) -> Tensor:
    # Layout 1 has a vector for each run of 8, with the upper and lower columns' bytes interleaved.
    old = tiles.view(-1, 2, 2, 32, 8, 2)  # half of the K tile, run, lane, k, column
    vectors = old.permute(0, 5, 1, 3, 2, 4).reshape(-1, 4, 32, 16)
    return vectors[:, :, [lane ^ lane // 8 for lane in range(32)]].reshape(-1, FP8_TILE_BYTES)
