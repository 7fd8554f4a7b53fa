// The grouped GEMM on 8-bit wgmma. ../moe/kernels.cuh defines the terms. CTAs are persistent, and take the
// groups' column blocks in turn. Half the consumer warpgroups multiply each side.
//
//   producer warps 0, 1   a side's packed tiles and scales
//   producer warps 2, 3   the group's rows and their scales, gathered with cp.async
#pragma once

#include "../common/pdl.cuh"
#include "../moe/epilogue.cuh"
#include "mainloop.cuh"
#include "requantise.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kGatherWarps = 2;

// One column block of one group.
struct GroupTile {
  const int32_t* assignments;
  int expert, first_tiles[2];

  // A right side past down's last tile reloads the left side's tiles.
  __device__ int first_loaded(int side, const PackedWeights& w) const {
    return side == 1 && first_tiles[1] < w.tiles ? first_tiles[1] : first_tiles[0];
  }
};

// The used groups are the table's first. The next tile's expert is loaded a tile ahead, to hide its latency.
template <int N8Tiles, class Use>
__device__ inline void for_each_group_tile(const Gemm8GroupedParams& s, Use use) {
  const MoeGroupedParams& p = s.problem;
  const auto entry = [&](uint32_t index) {
    return p.table + index / s.column_blocks * (1 + N8Tiles * kN8Rows);
  };
  const auto expert_of = [&](uint32_t index) {
    return index < s.groups * s.column_blocks ? *entry(index) : kNone;
  };
  uint32_t next_index = blockIdx.x * s.run;
  int next = expert_of(next_index);
#pragma unroll 1
  while (true) {
    const uint32_t index = next_index;
    const int expert = __shfl_sync(~0u, next, 0);  // provably warp-uniform, as wgmma needs
    if (expert == kNone) return;
    if ((++next_index & (s.run - 1)) == 0) next_index += (gridDim.x - 1) * s.run;
    next = expert_of(next_index);
    const int first = index % s.column_blocks * (s.side_tiles + p.tiles_apart);
    use(GroupTile{entry(index) + 1, expert, {first, first + p.tiles_apart}});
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

// Eight lanes copy a row's line, so a warp copies its half of an n8 tile at a time. Rows with no assignment
// keep stale bytes, and their results are discarded.
template <class Decoder, int N8Tiles>
__device__ inline void gather_rows(const Gemm8GroupedParams& s, const WgmmaPipeline& pipeline,
                                   uint32_t warp) {
  constexpr int kAtOnce = kN8Rows / kGatherWarps, kLineLanes = kWarpLanes / kAtOnce;
  constexpr int kN8PerRegister = kWarpLanes / kAtOnce,
                kRegisters = (N8Tiles + kN8PerRegister - 1) / kN8PerRegister;
  const uint32_t lane = threadIdx.x % kWarpLanes,
                 own_row = lane / kAtOnce * kN8Rows + warp * kAtOnce + lane % kAtOnce;
  const uint32_t place = swizzled((warp * kWarpLanes + lane) * kVectorBytes);
  const int k_tiles = s.problem.left.weights.k_tiles;
  Pipeline::Cursor cursor;
  pdl_wait();  // the consumers wait through the full mbarriers
  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    // The input row of group row own_row + 64 * i.
    int sources[kRegisters];
#pragma unroll
    for (int i = 0; i < kRegisters; ++i) {
      const uint32_t row = i * kN8PerRegister * kN8Rows + own_row;
      const int assignment = row < N8Tiles * kN8Rows ? tile.assignments[row] : kNone;
      sources[i] = assignment == kNone ? kNone : int(uint32_t(assignment) / s.problem.assignments_per_row);
    }
#pragma unroll 1
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile) {
      pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) {
        const uint8_t* column = s.input.codes + (k_tile * kTileK + lane % kLineLanes * kVectorBytes);
#pragma unroll
        for (int n8 = 0; n8 < N8Tiles; ++n8) {
          const int source = __shfl_sync(~0u, sources[n8 / kN8PerRegister],
                                         n8 % kN8PerRegister * kAtOnce + lane / kLineLanes);
          if (source != kNone)
            cp_async_16(stage + n8 * kSwizzleBytes + place,
                        column + uint64_t{uint32_t(source)} * s.input.pitch);
        }
        if (Decoder::kScales == Scales::kBothEachKTile || k_tile + 1 == k_tiles) {
#pragma unroll
          for (int i = 0; i < kRegisters; ++i) {
            if (sources[i] == kNone) continue;
            cp_async_4(
                stage + s.layout.row_scales_at + (i * kN8PerRegister * kN8Rows + own_row) * sizeof(float),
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
  constexpr int kRows = N8Tiles * kN8Rows;
  static_assert(kRows <= 2 * kWarpgroupLanes, "a consumer thread loads one assignment");
  const MoeGroupedParams& p = s.problem;
  Consumer8<Decoder, N8Tiles> consumer{pipeline, s.layout, warp, s.is_bf16,
                                       PingPong{kCanPingPong<Decoder, N8Tiles> && s.ping_pong}};
  const uint32_t thread = threadIdx.x - kWarpgroupLanes;
  const auto assignment_at = [&](int row) -> int& {
    return shared_at<int>(s.layout.own_at + row * sizeof(int));
  };

  for_each_group_tile<N8Tiles>(s, [&](GroupTile tile) {
    const int own_assignment = thread < kRows ? tile.assignments[thread] : kNone;
    float product[N8Tiles][4];
    const uint32_t side = warp >= s.side_tiles;
    const uint32_t last_stored =
        side * s.side_tiles + p.left.weights.tiles - 1 - tile.first_loaded(side, p.left.weights);
    consumer.multiply(product, p.left.weights.k_tiles, min(warp, last_stored), fence_proxy_async);
    if (thread < kRows) assignment_at(thread) = own_assignment;
    const int rows = pipeline.count_among_consumers(own_assignment != kNone);  // a group fills from row 0

    // A thread takes four columns of both sides, in strided rows.
    const uint32_t threads_per_row = s.side_tiles * kTileColumns / 4,
                   own = (thread & (threads_per_row - 1)) * 4;
    const int first_row = thread / threads_per_row, side_warpgroups = s.side_tiles / kWarpgroupWarps;
    with_dtype(s.is_bf16, [&](auto zero) {
      using Format = typename Decoder::template Format<decltype(zero)>;
      const ExpertTile<Format> sides[2] = {{p.left, tile.expert, tile.first_tiles[0]},
                                           {p.right, tile.expert, tile.first_tiles[1]}};
      const GroupedEpilogue<Format, 4> epilogue(p, sides, own, 1);
      const Requantiser<decltype(zero), !kIsKMajor<Format>> requantise{
          s, uint32_t(s.layout.own_at + kRows * sizeof(int)), tile.first_tiles[0] * kTileColumns + own};
      consumer.transpose(product, rows, pipeline.sync_consumers, [&](auto buffers, int first) {
        constexpr int kRowsAtOnce = 2 * kWarpgroupLanes / (buffers.kColumns / 4);
#pragma unroll 1
        for (int row = first_row; row < min(rows - first, consumer.kEpilogueRows); row += kRowsAtOnce) {
          const auto acc = [&](int side) {
            return floats_of(buffers.sum_four(side * side_warpgroups + own / buffers.kColumns, 1, row,
                                              own % buffers.kColumns));
          };
          const int assignment = assignment_at(first + row);
          if (std::is_same_v<typename Decoder::Input, e4m3> && s.output.codes) {
            requantise(first + row, assignment, epilogue.gated(acc(0), acc(1)));
          } else {
            epilogue(assignment, acc(0), acc(1));
          }
        }
      });
    });
  });
}

// Each side has one or two consumer warpgroups.
template <class Decoder, int N8Tiles>
constexpr int kMaxGroupedConsumers = max_consumers8<Decoder, N8Tiles>() / 2 * 2;

template <class Decoder, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(kMaxGroupedConsumers<Decoder, N8Tiles>)), 1)
    gemm8_grouped(const __grid_constant__ Gemm8GroupedParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline};
  // As in Group::once_sorted, the next kernel may read the table before its own PDL wait.
  if (!s.problem.table_is_ready) pdl_wait();
  pdl_launch_dependents();

  const auto producer = [&](int warp) {
    if (warp < 2) {
      produce_side<Decoder, N8Tiles>(s, pipeline, warp);
    } else {
      gather_rows<Decoder, N8Tiles>(s, pipeline, warp - 2);
    }
  };
  const auto consumer = [&](int warp) { consume_groups<Decoder, N8Tiles>(s, pipeline, warp); };
  pipeline.run<kMaxGroupedConsumers<Decoder, N8Tiles>, 1, kProducerRegisters>(
      2 * 2 + kGatherWarps * kWarpLanes, producer, consumer);
}

template <class Decoder>
void list_grouped_kernels() {
  instantiate(gemm8_grouped<Decoder, 2>, gemm8_grouped<Decoder, 4>, gemm8_grouped<Decoder, 8>,
              gemm8_grouped<Decoder, 12>, gemm8_grouped<Decoder, 20>, gemm8_grouped<Decoder, 32>);
}

#endif
