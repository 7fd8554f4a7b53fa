// The grouped GEMM for prefill with 16-bit activations. It has grouped.cuh's persistent CTAs, stages
// and epilogue. A group takes the smallest wgmma that holds its rows, so tiles follow the experts' loads.
#pragma once

#include "grouped.cuh"

#if __CUDA_ARCH__ == 900

// What the shared producers and epilogue ask of a Decoder.
template <class Packed>
struct As16Bits {
  template <class>
  using Format = Packed;
  using Input = typename Packed::Element;
};

template <class Format, int N8Tiles>
__host__ __device__ constexpr int max_persistent_consumers() {
  const int registers = 4 * N8Tiles * (kScalesWeights<Format, N8Tiles> ? 2 : 3) + 2 * Format::Source::kBits;
  return registers <= 56 ? 4 : registers <= 112 ? 3 : 2;
}

// Eight lanes copy a line of a row, so a warp copies its half of an n8 tile with one address for each lane.
// Rows with no assignment read input row 0 or keep stale bytes, and their results are discarded.
template <int N8Tiles>
__device__ inline void gather_16bit_rows(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                         uint32_t warp) {
  constexpr int kAtOnce = kN8Rows / kGatherWarps, kLineLanes = kWarpLanes / kAtOnce;
  constexpr int kN8PerRegister = kWarpLanes / kAtOnce, kRegisters = (N8Tiles + kN8PerRegister - 1) / kN8PerRegister;
  const MoeGroupedParams& p = s.problem;
  const uint32_t lane = threadIdx.x % kWarpLanes, own_row = lane / kAtOnce * kN8Rows + warp * kAtOnce + lane % kAtOnce;
  const uint32_t place = swizzled((warp * kWarpLanes + lane) * kVectorBytes);
  Pipeline::Cursor cursor;
  pdl_wait();  // the consumers wait through the full mbarriers
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    // Where the input row of group row own_row + 64 * i starts, in vectors.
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
          const uint4* from = column + __shfl_sync(~0u, starts[n8 / kN8PerRegister], n8 % kN8PerRegister * kAtOnce + lane / kLineLanes);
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

// Calls use(n8 tiles) with the smallest wgmma that holds n8_tiles. Sizes are closest near the group's, which
// the planner sets a little above the mean load.
template <int N8Tiles, int Used = N8Tiles, class Use>
__device__ inline void with_smallest_wgmma(int n8_tiles, Use use) {
  constexpr int kFewer = Used - (Used > N8Tiles - 6 ? 2 : 4);
  if constexpr (kFewer >= 4) {
    if (n8_tiles <= kFewer) return with_smallest_wgmma<N8Tiles, kFewer>(n8_tiles, use);
  }
  use(std::integral_constant<int, Used>{});
}

template <class Format, int N8Tiles>
__device__ __forceinline__ void consume_16bit_groups(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline, uint32_t warp) {
  constexpr uint32_t kScaleBytes = sizeof(typename Format::TileScales);
  const MoeGroupedParams& p = s.problem;
  const TileOffsets left = TileOffsets::of<Format>(s.layout.tiles_at, warp, s.layout.tile_scales_at + warp * kScaleBytes);
  Scatter<As16Bits<Format>, N8Tiles> scatter{s, pipeline};
  Pipeline::Cursor cursor;
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    float product[2][N8Tiles][4];
    with_smallest_wgmma<N8Tiles>(tile.n8_tiles, [&](auto used) {
      constexpr int kUsed = decltype(used)::value;
      float acc[2][kUsed][4] = {};
#pragma unroll 1
      for (int k_tile = 0; k_tile < p.left.weights.k_tiles; ++k_tile) {
        const uint32_t stage = pipeline.acquire(cursor);
        __syncwarp();
        fence_proxy_async();
#pragma unroll
        for (uint32_t side = 0; side < 2; ++side) {
          const TileOffsets own{left.vector + side * s.side_tiles * kPackedTileBytes<Format>,
                                left.scales + side * s.side_tiles * kScaleBytes};
          wgmma_k_tile<Format>(acc[side], WgmmaStage<N8Tiles>{stage, own});
        }
        pipeline.release(cursor);
      }
      // A copy would let ptxas give every size the same registers, and then serialise their wgmmas.
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const float global = Format::kHasGlobalScale ? (side ? p.right : p.left).global_scales[tile.expert] : 1;
        const float factor = wgmma_factor<Format, N8Tiles>() * global * (s.groups > 0);
#pragma unroll
        for (int i = 0; i < 4 * N8Tiles; ++i) product[side][i / 4][i % 4] = i < 4 * kUsed ? acc[side][i / 4 % kUsed][i % 4] * factor : 0;
      }
    });
    scatter(tile, product);
  });
}

template <class Format, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(max_persistent_consumers<Format, N8Tiles>())), 1)
    moe_persistent(const __grid_constant__ Gemm8GroupedParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline};
  // As in Group::once_sorted, the next kernel may read the table before its own PDL wait.
  if (!s.problem.table_is_ready) pdl_wait();
  pdl_launch_dependents();

  const auto producer = [&](int warp) {
    if (warp < 2) {
      produce_side<As16Bits<Format>, N8Tiles>(s, pipeline, warp);
    } else {
      gather_16bit_rows<N8Tiles>(s, pipeline, warp - 2);
    }
  };
  const auto consumer = [&](int warp) __attribute__((always_inline)) { consume_16bit_groups<Format, N8Tiles>(s, pipeline, warp); };
  pipeline.run<max_persistent_consumers<Format, N8Tiles>(), 1, kProducerRegisters>(2 * 2 + kGatherWarps * kWarpLanes, producer, consumer);
}

#endif

// On other GPUs these modules are empty.
template <class Format>
void list_persistent_kernels() {
#if __CUDA_ARCH__ == 900
  instantiate(moe_persistent<Format, 6>, moe_persistent<Format, 10>);
  if constexpr (kScalesWeights<Format, 18>) instantiate(moe_persistent<Format, 12>, moe_persistent<Format, 18>);
#endif
}
