// The persistent grouped GEMM with 16-bit activations. It has ../gemm8/grouped.cuh's tile scheduler, weight
// producers and epilogue. A group takes the smallest MMA that holds its rows, so tiles follow the experts'
// loads.
#pragma once

#include "../moe/smallest_mma.cuh"
#include "gather.cuh"
#include "sides.cuh"

#if __CUDA_ARCH__ == 900

// What the shared producers and epilogue ask of a Decoder.
template <class Packed>
struct As16Bits {
  template <class>
  using Format = Packed;
  using Input = typename Packed::Element;
};

// The most consumer warpgroups that leave registers for both sides' accumulators and a packed tile.
template <class Format, int N8Tiles>
__host__ __device__ constexpr int max_persistent_consumers() {
  const int registers = 4 * N8Tiles * (kScalesWeights<Format, N8Tiles> ? 2 : 3) + 2 * Format::Source::kBits;
  if (Format::Source::kBits == 16) return 2;  // a TMA box has at most 256 lines
  if (N8Tiles <= kMaxMMAN8Tiles) return Format::Source::kBits < 8 ? 4 : 3;
  return registers <= 56 ? 4 : registers <= 112 ? 3 : 2;
}

template <class Format, int N8Tiles>
__device__ __forceinline__ void consume_16bit_groups(const Gemm8GroupedParams& s,
                                                     const WgmmaPipeline& pipeline, uint32_t warp) {
  constexpr bool kIsSmall = N8Tiles <= kMaxMMAN8Tiles;
  const MoeGroupedParams& p = s.problem;
  Scatter<As16Bits<Format>, N8Tiles> scatter{s, pipeline};
  Pipeline::Cursor cursor;
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) __attribute__((always_inline)) {
    const StagedSides<Format, N8Tiles> sides(s, tile, warp);
    const auto accumulate = [&] {
      if constexpr (kIsSmall) {
        return sides.on_mma_sync();
      } else {
        return sides.on_wgmma();
      }
    }();
    float product[2][N8Tiles][4];
    const auto fits = [&](int n8_tiles) { return tile.n8_tiles <= n8_tiles; };
    with_smallest_mma<N8Tiles>(fits, [&](auto used) __attribute__((always_inline)) {
      constexpr int kUsed = decltype(used)::value;
      float acc[2][kUsed][4] = {};
#pragma unroll 1
      for (int k_tile = 0; k_tile < p.left.weights.k_tiles; ++k_tile) {
        accumulate(acc, pipeline.acquire(cursor));
        pipeline.release(cursor);
      }
      // The factor is never a constant 1. A plain copy would let ptxas give every size the same registers,
      // and then serialise their wgmmas.
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float global =
            Format::kHasGlobalScale ? (side ? p.right : p.left).global_scales[tile.expert] : 1;
        const float factor = (kIsSmall ? 1 : wgmma_factor<Format, N8Tiles>()) * global * (s.groups > 0);
#pragma unroll
        for (int i = 0; i < 4 * N8Tiles; ++i)
          product[side][i / 4][i % 4] = i < 4 * kUsed ? acc[side][i / 4 % kUsed][i % 4] * factor : 0;
      }
    });
    scatter(tile, product);
  });
}

template <class Format, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(max_persistent_consumers<Format, N8Tiles>())), 1)
    moe_persistent(const __grid_constant__ Gemm8GroupedParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline};
  wait_for_table(s, pipeline.warp);

  const auto producer = [&](int warp) {
    if (warp < 2) {
      produce_side<As16Bits<Format>, N8Tiles>(s, pipeline, warp);
    } else {
      gather_16bit_rows<N8Tiles>(s, pipeline, warp - 2);
    }
  };
  const auto consumer = [&](int warp) __attribute__((always_inline)) {
    consume_16bit_groups<Format, N8Tiles>(s, pipeline, warp);
  };
  pipeline.run<max_persistent_consumers<Format, N8Tiles>(), 1, kProducerRegisters>(
      2 * 2 + kGatherWarps * kWarpLanes, producer, consumer);
}

#endif

// On other GPUs these modules are empty.
template <class Format>
void list_persistent_kernels() {
#if __CUDA_ARCH__ == 900
  instantiate(moe_persistent<Format, 2>, moe_persistent<Format, 4>, moe_persistent<Format, 6>,
              moe_persistent<Format, 10>);
  if constexpr (kScalesWeights<Format, 18>) {
    instantiate(moe_persistent<Format, 12>, moe_persistent<Format, 18>);
  } else {
    instantiate(moe_persistent<Format, 16>);  // a third set of accumulators takes each K tile unscaled
  }
#endif
}
