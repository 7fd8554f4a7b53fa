// The grouped GEMM on wgmma for small groups, built like ../gemv/wgmma.cuh. A CTA multiplies a group by four
// tiles of each side. A stage holds one K tile:
//
//   loaded by              the stage                    read by
//   producer warps 2, 3    the group's rows, gathered   every warpgroup, as wgmma's B operand
//   producer warp 0        the left side's tiles        the first consumer warpgroup
//   producer warp 1        the right side's tiles       the second
//
// TMA cannot gather, so the rows are copied with cp.async, into TMA's swizzled layout.
#pragma once

#include "../common/accumulators.cuh"
#include "../common/pdl.cuh"
#include "../common/warpgroups.cuh"
#include "../weights/tile_wgmma.cuh"
#include "epilogue.cuh"
#include "group.cuh"
#include "smallest_mma.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kGatherLanes = 2 * kWarpLanes;

// CTAs are small and several to an SM, so that their prologues and epilogues overlap others' mainloops.
constexpr int kMoeConsumers = 2;

template <class Format, int N8Tiles>
constexpr int kMoeBlocksPerSM = N8Tiles <= 2 || kIsSmallTile<Format> ? 3 : 2;

// from + rows * row_bytes in one mad.wide. The compiler would hoist each row's offset instead, into registers
// that a producer lacks.
__device__ inline const void* rows_below(const void* from, uint32_t rows, uint32_t row_bytes) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(from) : "r"(rows), "r"(row_bytes));
  return from;
}

// A CTA's rows and tiles, and the copies that fill a stage.
template <class Format, int N8Tiles>
struct GroupCta {
  static constexpr int kRows = N8Tiles * kN8Rows, kSideTiles = kWarpgroupWarps;
  static constexpr uint32_t kBoxBytes = WgmmaStage<N8Tiles>::kBoxBytes;

  const MoeWgmmaParams& s;
  const MoeGroupedParams& p = s.problem;
  const Group<kRows> group = Group<kRows>::once_sorted(p);
  const int expert = group.expert();

  __device__ int first_tile(int side) const {
    return block_in_group(p) * (kSideTiles + p.tiles_apart) + side * p.tiles_apart;
  }

  // A right side past down's last tile reloads the left side's tiles.
  __device__ StagedTiles<Format> tiles(int side) const {
    const Projection& own = side == 0 ? p.left : p.right;
    const int first = first_tile(first_tile(side) < own.weights.tiles ? side : 0);
    return {side == 0 ? s.left_tiles : s.right_tiles, own.weights, expert * own.expert_bytes, first,
            kSideTiles};
  }

  __device__ static uint32_t tiles_at(int side) {
    return 2 * kBoxBytes + side * kSideTiles * kPackedTileBytes<Format>;
  }
  __device__ static uint32_t scales_at(int side) {
    return tiles_at(2) + side * kSideTiles * sizeof(typename Format::TileScales);
  }

  __device__ int& assignment(int row) const { return shared_at<int>(s.rows_at + row * sizeof(int)); }

  // Whether the group's rows fit in n8_tiles; a group fills from row 0. The shuffle makes the branch provably
  // warp-uniform, as wgmma needs.
  __device__ bool fits(int n8_tiles) const {
    return __shfl_sync(~0u, assignment(n8_tiles * kN8Rows), 0) == kNone;
  }

  // Eight lanes copy 128 bytes of a row, so the two warps copy an n8 tile at a time. Row indices stay in
  // registers, so that no copy waits for a load.
  __device__ void gather(const WgmmaPipeline& pipeline, int k_tiles) const {
    constexpr int kLineVectors = kLineBytes / kVectorBytes;
    static_assert(kGatherLanes == kN8Rows * kLineVectors, "an n8 tile is one period of the swizzle");
    const uint32_t lane = threadIdx.x % kGatherLanes, place = swizzled(lane * kVectorBytes);
    int rows[N8Tiles];
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
      const int own = assignment(n8 * kN8Rows + lane / kLineVectors);
      rows[n8] = own == kNone ? kNone : own / p.assignments_per_row;
    }
    pdl_wait();  // the consumers wait through the full mbarriers

    // Rows with no assignment keep stale bytes. Their results are discarded.
    pipeline.produce(k_tiles, [&](int k_tile, uint32_t stage, MBarrier full) {
#pragma unroll 1
      for (int box = 0; box < 2; ++box) {
        const int k = k_tile * kTileK + (box * kLineBytes + lane % kLineVectors * kVectorBytes) / 2;
        const bool within = k < p.input.pitch;
        const uint16_t* column = row_of<uint16_t>(p.input, 0) + (within ? k : 0);
#pragma unroll
        for (int n8 = 0; n8 < N8Tiles; ++n8) {
          if (rows[n8] == kNone) continue;
          cp_async_16_zfill(stage + box * kBoxBytes + n8 * kSwizzleBytes + place,
                            rows_below(column, rows[n8], 2 * p.input.pitch), within);
        }
      }
      cp_async_mbarrier_arrive(full);
    });
    cp_async_commit_and_wait<0>();
  }
};

// A thread takes four columns of both sides, in strided rows.
template <class Format, int N8Tiles>
__device__ inline void store_group(const GroupCta<Format, N8Tiles>& cta,
                                   SharedAccumulators<kWarpgroupWarps, N8Tiles> smem_acc) {
  constexpr int kThreadsPerRow = smem_acc.kColumns / 4;
  const MoeGroupedParams& p = cta.p;
  const int thread = threadIdx.x - kWarpgroupLanes, own = thread % kThreadsPerRow * 4;
  const ExpertTile<Format> sides[2] = {{p.left, cta.expert, cta.first_tile(0)},
                                       {p.right, cta.expert, cta.first_tile(1)}};
  const GroupedEpilogue<Format, 4> epilogue(p, sides, own, wgmma_factor<Format, N8Tiles>());
#pragma unroll 1
  for (int row = thread / kThreadsPerRow; row < cta.kRows;
       row += kMoeConsumers * kWarpgroupLanes / kThreadsPerRow) {
    const int assignment = cta.assignment(row);
    if (assignment == kNone) return;
    const auto acc = [&](int side) { return floats_of(smem_acc.sum_four(side, 1, row, own)); };
    epilogue(assignment, acc(0), acc(1));
  }
}

template <class Format, int N8Tiles>
__global__ void __launch_bounds__(pipeline_threads(kMoeConsumers), (kMoeBlocksPerSM<Format, N8Tiles>))
    moe_wgmma(const __grid_constant__ MoeWgmmaParams s) {
  const WgmmaPipeline pipeline{s.pipeline};
  const GroupCta<Format, N8Tiles> cta{s};
  if (threadIdx.x < cta.kRows) cta.assignment(threadIdx.x) = cta.group.assignment(threadIdx.x);
  if (cta.expert == kNone) return pdl_wait();
  const int k_tiles = s.problem.left.weights.k_tiles;

  const auto producer = [&](int warp) {
    if (warp >= 2) {
      cta.gather(pipeline, k_tiles);
    } else if (elect_one()) {
      const StagedTiles<Format> tiles = cta.tiles(warp);
      pipeline.produce(k_tiles, [&](int k_tile, uint32_t stage, MBarrier full) {
        // Evict-first weights leave L2 to the output rows, which the next kernel reads.
        tiles.copy_tiles(k_tile, stage + cta.tiles_at(warp), full, evict_first_policy());
        tiles.copy_scales(k_tile, stage + cta.scales_at(warp), full);
      });
    }
  };
  const auto consumer = [&](uint32_t warp) {
    const uint32_t side = warp / cta.kSideTiles;
    const uint32_t scales_at = cta.scales_at(side) + cta.tiles(side).scales_of(warp % cta.kSideTiles);
    const TileOffsets own = TileOffsets::of<Format>(cta.tiles_at(0), warp, scales_at);
    const SharedAccumulators<kWarpgroupWarps, N8Tiles> smem_acc{pipeline.start};
    const auto fits = [&](int n8_tiles) { return cta.fits(n8_tiles); };
    with_smallest_mma<N8Tiles, true>(fits, [&](auto used) {
      float acc[decltype(used)::value][4] = {};
      pipeline.consume(k_tiles, [&](uint32_t stage) {
        fence_proxy_async();
        wgmma_k_tile<Format>(acc, WgmmaStage<N8Tiles>{stage, own});
      });
      pipeline.sync_consumers();  // the epilogue reuses the stages' memory
      smem_acc.store_tile(warp / kWarpgroupWarps, warp % kWarpgroupWarps, acc);
    });
    pipeline.sync_consumers();
    store_group(cta, smem_acc);
  };
  pipeline.run<kMoeConsumers, kMoeBlocksPerSM<Format, N8Tiles>>(2 * 2 + kGatherLanes, producer, consumer);
}

#endif

// On other GPUs these modules are empty.
template <class Format>
void list_wgmma_kernels() {
#if __CUDA_ARCH__ == 900
  // In the other formats, groups this small are faster on mma.sync.
  if constexpr (Format::kScaling == Scaling::kExact && Format::Source::kBits < 8)
    instantiate(moe_wgmma<Format, 1>);
  if constexpr (Format::Source::kBits < 8) instantiate(moe_wgmma<Format, 2>);
  instantiate(moe_wgmma<Format, 4>);
#endif
}
