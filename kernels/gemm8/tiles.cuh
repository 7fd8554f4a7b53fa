// The output tiles of a persistent CTA of the dense GEMM.
#pragma once

#include "../common/warpgroups.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

// An output tile, and this CTA's split of K.
struct DenseTile {
  int first_row, rows, first_tile, tiles, first_k_tile, k_tiles;
};

__device__ inline DenseTile dense_tile(const Gemm8DenseParams& s, uint32_t index) {
  const uint32_t all_k_tiles = s.split.problem.weights.k_tiles;
  const int first_k_tile = all_k_tiles * blockIdx.y / gridDim.y;
  const int k_tiles = all_k_tiles * (blockIdx.y + 1) / gridDim.y - first_k_tile;
  const CtaCoord coord{s.tiling, index};
  return {int(coord.row_block) * s.block_rows,
          s.block_rows,
          int(coord.column_block) * s.block_tiles,
          s.block_tiles,
          first_k_tile,
          k_tiles};
}

// Calls use(tile, its n8 tiles as a constant). A last wave that would leave half the SMs idle has tiles of
// half the size, along wgmma's N: rows, or columns if the weights are B.
template <int N8Tiles, bool WeightsAreB, class Use>
__device__ inline void for_each_dense_tile(const Gemm8DenseParams& s, Use use) {
#pragma unroll 1
  for (uint32_t index = blockIdx.x; index < s.whole_blocks; index += gridDim.x)
    use(dense_tile(s, index), std::integral_constant<int, N8Tiles>{});

  if constexpr (N8Tiles == kHalvedN8Tiles) {
    const uint32_t index = s.whole_blocks + blockIdx.x / 2, second = blockIdx.x % 2;
    if (index >= s.tiling.row_blocks * s.tiling.column_blocks) return;
    DenseTile half = dense_tile(s, index);
    if constexpr (WeightsAreB) {
      half.tiles /= 2;
      half.first_tile += second * half.tiles;
    } else {
      half.rows /= 2;
      half.first_row += second * half.rows;
    }
    if (half.first_tile < s.split.problem.weights.tiles)
      use(half, std::integral_constant<int, N8Tiles / 2>{});
  }
}

#endif
