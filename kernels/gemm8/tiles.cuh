// The output tiles of a persistent CTA of the dense GEMM.
#pragma once

#include "../common/warpgroups.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

// An output tile, and this CTA's split of K.
struct DenseTile {
  int first_row, first_tile, first_k_tile, k_tiles;
};

template <class Use>
__device__ inline void for_each_dense_tile(const Gemm8DenseParams& s, Use use) {
  const uint32_t shift = s.multicast - 1, all_k_tiles = s.split.problem.weights.k_tiles;
  const int first_k_tile = all_k_tiles * blockIdx.y / gridDim.y;
  const int k_tiles = all_k_tiles * (blockIdx.y + 1) / gridDim.y - first_k_tile;
#pragma unroll 1
  for (uint32_t index = blockIdx.x >> shift; index < s.tiling.row_blocks * s.tiling.column_blocks;
       index += gridDim.x >> shift) {
    const CtaCoord coord{s.tiling, index};
    const int column_block = coord.column_block << shift | (blockIdx.x & shift);
    use(DenseTile{int(coord.row_block) * s.block_rows, column_block * s.block_tiles, first_k_tile, k_tiles});
  }
}

#endif
