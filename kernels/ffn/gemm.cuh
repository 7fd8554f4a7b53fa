// The block-scaled FP8 GEMM for a few rows, at any shape.
//
// A CTA takes up to 8 * Tiles rows from each half of the weights, over all of K. Its warps interleave the K
// blocks, and load weights from global memory straight into registers:
//
//   K block       0        1        2        3        4
//   top half      warp 0   warp 1   warp 2   warp 3   warp 0   ...
//   bottom half   warp 0   warp 1   warp 2   warp 3   warp 0
//
// A warp does not prefetch, so occupancy hides the latency. A multistage pipeline would need persistent CTAs
// with fixed shares of the work, and some SMs would then finish late.
//
// The reduction order depends on K and the number of warps, never on N or the grid.
#pragma once

#include "../common/accumulators.cuh"
#include "weights.cuh"

LOAD_VECTOR(load_activations, ".L1::evict_last")

// Calls store(row of a, j, result for weight row j, result for weight row half + j) once for each pair. With
// N8Tiles >= 4, blockIdx.x is the tile of a's rows. With fewer, one CTA must cover all the rows.
template <int N8Tiles, class Weights, class Store>
__device__ inline void gemm(const GemmParams& p, const Weights weights, Store store) {
  constexpr int kTiles = Weights::kTiles, kPairs = 8 * kTiles;
  // A lane has registers for four B fragments of a K block at a time.
  constexpr int kAtOnce = N8Tiles < 4 ? N8Tiles : 4, kParts = N8Tiles / kAtOnce;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32,
            k_blocks = p.k / kFP8Block;
  const int first_row = N8Tiles < 4 ? 0 : blockIdx.x * N8Tiles * 8, rows = min(p.m - first_row, N8Tiles * 8);

  // Lanes past the last row repeat it, and their results are discarded.
  const auto a_row = [&](int row) { return first_row + min(row, rows - 1); };

  Accumulators<kTiles, N8Tiles> acc = {};
#pragma unroll 1
  for (int k_block = warp; k_block < k_blocks; k_block += warps) {
    KBlockFragments<kTiles, kAtOnce> own;
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      own.w[i / 2][i % 2] = weights.load(i, k_block);
      own.w_scales[i / 2][i % 2] = __ldg(p.w_scales + (weights.row(i) / kFP8Block * k_blocks + k_block));
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const int part_row = part * kAtOnce * 8;
#pragma unroll
      for (int o = 0; o < kAtOnce; ++o) {
        // The offset can pass 2^31 bytes only with many rows.
        const std::conditional_t<(N8Tiles < 4), int, uint32_t> row = a_row(part_row + o * 8 + lane / 4);
        const uint8_t* a = p.a + (row * p.k + k_block * kFP8Block + lane % 4 * Weights::kQuadBytes);
        own.a[o] = {load_activations(a), load_activations(a + Weights::kVectorsApart)};
      }
      const float row_scale = p.a_scales[a_row(part_row + lane) * k_blocks + k_block];
      __syncwarp();  // or the compiler sinks loads to save registers, and the warp stalls twice
#pragma unroll
      for (int i = 0; i < 2 * kAtOnce; ++i)
        own.a_scales[i / 2][i % 2] = __shfl_sync(~0u, row_scale, i / 2 * 8 + lane % 4 * 2 + i % 2);
      own.mma_into(acc, part * kAtOnce);
    }
  }

  const SharedAccumulators<kTiles, N8Tiles> smem_acc{0};
  smem_acc.store(warp, acc);
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kPairs; i += blockDim.x) {
    const int row = i / kPairs, j = i % kPairs;
    if (j < weights.height)
      store(first_row + row, weights.first + j, smem_acc.sum(warps, row, j),
            smem_acc.sum(warps, row, kPairs + j));
  }
}
