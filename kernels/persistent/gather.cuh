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

// Eight lanes copy a line of a row, so a warp copies its half of an n8 tile with one address for each lane.
// Rows with no assignment read input row 0 or keep stale bytes, and their results are discarded.
template <int N8Tiles>
__device__ inline void gather_16bit_rows(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                         uint32_t warp) {
  constexpr int kAtOnce = kN8Rows / kGatherWarps, kLineLanes = kWarpLanes / kAtOnce;
  constexpr int kN8PerRegister = kWarpLanes / kAtOnce,
                kRegisters = (N8Tiles + kN8PerRegister - 1) / kN8PerRegister;
  const MoeGroupedParams& p = s.problem;
  const uint32_t lane = threadIdx.x % kWarpLanes,
                 own_row = lane / kAtOnce * kN8Rows + warp * kAtOnce + lane % kAtOnce;
  const uint32_t place = swizzled_rows<N8Tiles>((warp * kWarpLanes + lane) * kVectorBytes);
  Pipeline::Cursor cursor;
  pdl_wait();  // the consumers wait through the full mbarriers
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    // Where the input row of group row own_row + 64 * i starts, in vectors. The planner keeps that within 32
    // bits.
    uint32_t starts[kRegisters];
#pragma unroll
    for (int i = 0; i < kRegisters; ++i) {
      const uint32_t row = i * kN8PerRegister * kN8Rows + own_row;
      const uint32_t assignment = row < N8Tiles * kN8Rows ? max(tile.assignments[row], 0) : 0;
      starts[i] = assignment / p.assignments_per_row * (uint32_t(p.input.pitch) / (kVectorBytes / 2));
    }
#pragma unroll 1
    for (int k_tile = 0; k_tile < p.left.weights.k_tiles; ++k_tile) {
      pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) {
        const int k = k_tile * kTileK + lane % kLineLanes * kVectorBytes / 2;
        const auto* column = reinterpret_cast<const uint4*>(row_of<uint16_t>(p.input, 0) + k);
#pragma unroll
        for (int n8 = 0; n8 < N8Tiles; ++n8) {
          if (n8 % 2 == 0 && n8 >= tile.n8_tiles) break;
          const uint4* from = column + __shfl_sync(~0u, starts[n8 / kN8PerRegister],
                                                   n8 % kN8PerRegister * kAtOnce + lane / kLineLanes);
#pragma unroll
          for (int box = 0; box < 2; ++box)
            cp_async_16_zfill(stage + box * WgmmaStage<N8Tiles>::kBoxBytes + n8 * kSwizzleBytes + place,
                              from + box * kLineLanes, k + box * kLineBytes / 2 < p.input.pitch);
        }
        cp_async_mbarrier_arrive(full);
      });
    }
  });
  cp_async_commit_and_wait<0>();
}

#endif
