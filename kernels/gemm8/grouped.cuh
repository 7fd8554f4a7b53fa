// The grouped GEMM on 8-bit wgmma. ../moe/kernels.cuh defines the terms. CTAs are persistent, and take the
// groups' column blocks in turn. A consumer warp multiplies a tile of each side, so that gate and up meet in
// its registers.
//
//   producer warps 0, 1   a side's packed tiles and scales
//   producer warps 2, 3   the group's rows and their scales, gathered with cp.async
#pragma once

#include "../common/pdl.cuh"
#include "mainloop.cuh"
#include "scatter.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kGatherWarps = 2;

// As in Group::once_sorted, the next kernel may read the table before its own PDL wait. DRAM would idle
// during the sort, so the producer warps prefetch the experts' first weights into L2.
__device__ inline void wait_for_table(const Gemm8GroupedParams& s, uint32_t warp) {
  const MoeGroupedParams& p = s.problem;
  if (s.early_bytes > 0 && warp < kWarpgroupWarps) {
    const uint32_t index = blockIdx.x * kWarpgroupWarps + warp;
    const int64_t start = index / p.routing.experts * s.early_bytes;
    if (start + s.early_bytes <= p.left.expert_bytes)
      prefetch_bulk(p.left.weights.packed_tiles + index % p.routing.experts * p.left.expert_bytes + start,
                    s.early_bytes);
  }
  if (!p.table_is_ready) pdl_wait();
  pdl_launch_dependents();
}

// The used groups are the table's first, and a group fills from row 0. Lane 0 reads the expert, and the
// next lanes the first assignment of each n8 tile, a tile ahead to hide the latency.
template <int N8Tiles, class Use>
__device__ inline void for_each_group_tile(const Gemm8GroupedParams& s, Use use) {
  const MoeGroupedParams& p = s.problem;
  const auto entry = [&](uint32_t index) {
    return p.table + index / s.column_blocks * (1 + N8Tiles * kN8Rows);
  };
  const auto sample = [&](uint32_t index) {
    const int lane = threadIdx.x % kWarpLanes;
    const bool exists = index < s.groups * s.column_blocks && lane <= N8Tiles;
    return exists ? entry(index)[max(1 + (lane - 1) * kN8Rows, 0)] : kNone;
  };
  int next = sample(blockIdx.x);
  // Waves alternate in direction, so that no CTA gets the largest group of each.
  uint32_t step = 2 * (gridDim.x - blockIdx.x) - 1;
#pragma unroll 1
  for (uint32_t index = blockIdx.x;; index += step, step = 2 * gridDim.x - step) {
    const int expert = __shfl_sync(~0u, next, 0);  // provably warp-uniform, as wgmma needs
    if (expert == kNone) return;
    const int n8_tiles = __popc(__ballot_sync(~0u, next != kNone)) - 1;
    next = sample(index + step);
    const int first = index % s.column_blocks * (s.side_tiles + p.tiles_apart);
    use(GroupTile{entry(index) + 1, expert, n8_tiles, {first, first + p.tiles_apart}});
  }
}

template <class Decoder, int N8Tiles>
__device__ inline void produce_side(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline, int side) {
  using Format = PackedFormat<Decoder>;
  const Projection& own = side == 0 ? s.problem.left : s.problem.right;
  const uint32_t first_in_stage = side * s.side_tiles;
  Pipeline::Cursor cursor;
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    const StagedTiles<Format> tiles{side == 0 ? s.left_tiles : s.right_tiles, own.weights,
                                    tile.expert * own.expert_bytes, tile.first_loaded(side, own.weights),
                                    s.side_tiles};
#pragma unroll 1
    for (int k_tile = 0; k_tile < own.weights.k_tiles; ++k_tile) {
      pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) {
        __syncwarp();
        if (!elect_one()) return;
        // Evict-first weights leave L2 to the rows.
        tiles.copy_tiles(k_tile, stage + s.layout.tiles_at + first_in_stage * kPackedTileBytes<Format>, full,
                         evict_first_policy());
        tiles.copy_scales(k_tile, stage + s.layout.tile_scales_at + first_in_stage * tiles.kScaleBytes, full);
      });
    }
  });
}

// A gather lane's share of a group. Eight lanes copy a row's line, so a warp copies its half of an n8 tile at
// a time. Each lane keeps a value for every 64th row, and the lanes that copy that row get it by a shuffle.
template <int N8Tiles>
struct GatherLane {
  static constexpr int kAtOnce = kN8Rows / kGatherWarps, kLineLanes = kWarpLanes / kAtOnce;
  static constexpr int kN8PerRegister = kWarpLanes / kAtOnce,
                       kRegisters = (N8Tiles + kN8PerRegister - 1) / kN8PerRegister;

  const uint32_t warp, lane = threadIdx.x % kWarpLanes;
  const uint32_t first_row = lane / kAtOnce * kN8Rows + warp * kAtOnce + lane % kAtOnce;

  __device__ uint32_t kept_row(int i) const { return i * kN8PerRegister * kN8Rows + first_row; }
  __device__ int assignment(GroupTile tile, int i) const {
    return kept_row(i) < N8Tiles * kN8Rows ? tile.assignments[kept_row(i)] : kNone;
  }

  // Where its vector lies in a line, and in an n8 tile before the swizzle.
  __device__ uint32_t in_line() const { return lane % kLineLanes * kVectorBytes; }
  __device__ uint32_t in_tile() const { return (warp * kWarpLanes + lane) * kVectorBytes; }

  template <class Value>
  __device__ Value of_copied_row(const Value (&kept)[kRegisters], int n8) const {
    return __shfl_sync(~0u, kept[n8 / kN8PerRegister], n8 % kN8PerRegister * kAtOnce + lane / kLineLanes);
  }
};

// Rows with no assignment keep stale bytes, and their results are discarded.
template <class Decoder, int N8Tiles>
__device__ inline void gather_rows(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                   uint32_t warp) {
  const GatherLane<N8Tiles> own{warp};
  const uint32_t place = swizzled(own.in_tile());
  const int k_tiles = s.problem.left.weights.k_tiles;
  Pipeline::Cursor cursor;
  pdl_wait();  // the consumers wait through the full mbarriers
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    int sources[own.kRegisters];  // input rows
#pragma unroll
    for (int i = 0; i < own.kRegisters; ++i) {
      const int assignment = own.assignment(tile, i);
      sources[i] = assignment == kNone ? kNone : int(uint32_t(assignment) / s.problem.assignments_per_row);
    }
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
      pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) {
        const uint8_t* column = s.input.codes + (k_tile * kTileK + own.in_line());
#pragma unroll
        for (int n8 = 0; n8 < N8Tiles; ++n8) {
          const int source = own.of_copied_row(sources, n8);
          if (source != kNone)
            cp_async_16(stage + n8 * kSwizzleBytes + place,
                        column + uint64_t{uint32_t(source)} * s.input.pitch);
        }
        if (Decoder::kScales == Scales::kBothEachKTile || k_tile + 1 == k_tiles) {
#pragma unroll
          for (int i = 0; i < own.kRegisters; ++i) {
            if (sources[i] == kNone) continue;
            cp_async_4(stage + s.layout.row_scales_at + own.kept_row(i) * sizeof(float),
                       s.input.scales + (k_tile * s.input.scale_pitch + sources[i]));
          }
        }
        cp_async_mbarrier_arrive(full);
      });
    }
  });
  cp_async_commit_and_wait<0>();
}

template <class Decoder, int N8Tiles>
__device__ inline void consume_groups(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                      uint32_t warp) {
  Consumer8<Decoder, 2> consumer(pipeline, s.layout, s.is_bf16, warp, s.side_tiles);
  Scatter<Decoder, N8Tiles> scatter{s, pipeline};
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    float product[2][N8Tiles][4];
    consumer.multiply(product, s.problem.left.weights.k_tiles, tile.n8_tiles, fence_proxy_async);
    scatter(tile, product);
  });
}

template <class Decoder, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(max_consumers8<Decoder, 2, N8Tiles>())), 1)
    gemm8_grouped(const __grid_constant__ Gemm8GroupedParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline};
  wait_for_table(s, pipeline.warp);

  const auto producer = [&](int warp) {
    if (warp < 2) {
      produce_side<Decoder, N8Tiles>(s, pipeline, warp);
    } else {
      gather_rows<Decoder, N8Tiles>(s, pipeline, warp - 2);
    }
  };
  const auto consumer = [&](int warp) { consume_groups<Decoder, N8Tiles>(s, pipeline, warp); };
  pipeline.run<max_consumers8<Decoder, 2, N8Tiles>(), 1, kProducerRegisters>(
      2 * 2 + kGatherWarps * kWarpLanes, producer, consumer);
}

template <class Decoder>
void list_grouped_kernels() {
  // ptxas fits the accumulators of the wgmmas in flight into the registers that a thread has at launch.
  constexpr int kMost = Decoder::kScales == Scales::kOnce ? 16 : 18;
  instantiate(gemm8_grouped<Decoder, 2>, gemm8_grouped<Decoder, 4>, gemm8_grouped<Decoder, 6>,
              gemm8_grouped<Decoder, 10>, gemm8_grouped<Decoder, kMost>);
}

#endif
