// The producer warps of moe_persistent that gather a group's rows with cp.async.
#pragma once

#include "../gemm8/grouped.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ == 900

// Where a byte of an n8 tile of rows goes. On mma.sync, a quarter warp reads four vectors from each of two
// rows. They are adjacent or every other one, and this swizzle gives either pattern distinct banks.
template <int N8Tiles>
__device__ inline uint32_t swizzled_rows(uint32_t offset) {
  return N8Tiles <= kMaxMMAN8Tiles ? offset ^ offset / kLineBytes % 2 * 5 * kVectorBytes : swizzled(offset);
}

// Rows with no assignment read input row 0 or keep stale bytes, and their results are discarded.
template <int N8Tiles>
__device__ inline void gather_16bit_rows(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                         uint32_t warp) {
  const MoeGroupedParams& p = s.problem;
  const GatherLane<N8Tiles> own{warp};
  const uint32_t place = swizzled_rows<N8Tiles>(own.in_tile());
  Pipeline::Cursor cursor;
  pdl_wait();  // the consumers wait through the full mbarriers
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    uint32_t starts[own.kRegisters];  // of input rows, in vectors, which the planner keeps within 32 bits
#pragma unroll
    for (int i = 0; i < own.kRegisters; ++i) {
      const uint32_t assignment = max(own.assignment(tile, i), 0);
      starts[i] = assignment / p.assignments_per_row * (uint32_t(p.input.pitch) / (kVectorBytes / 2));
    }
#pragma unroll 1
    for (int k_tile = 0; k_tile < p.left.weights.k_tiles; ++k_tile) {
      pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) {
        const int k = k_tile * kTileK + own.in_line() / 2;
        const auto* column = reinterpret_cast<const uint4*>(row_of<uint16_t>(p.input, 0) + k);
#pragma unroll
        for (int n8 = 0; n8 < N8Tiles; ++n8) {
          if (n8 % 2 == 0 && n8 >= tile.n8_tiles) break;
          const uint4* from = column + own.of_copied_row(starts, n8);
#pragma unroll
          for (int box = 0; box < 2; ++box)
            cp_async_16_zfill(stage + box * WgmmaStage<N8Tiles>::kBoxBytes + n8 * kSwizzleBytes + place,
                              from + box * own.kLineLanes, k + box * kLineBytes / 2 < p.input.pitch);
        }
        cp_async_mbarrier_arrive(full);
      });
    }
  });
  cp_async_commit_and_wait<0>();
}

#endif
