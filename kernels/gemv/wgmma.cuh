// The tuned GEMV for many rows on Hopper. A CTA takes up to 8 * N8Tiles rows, four tiles for each warpgroup
// of a consumer group, and split blockIdx.y of K, which reduce.cuh sums. A stage holds one K tile:
//
//   loaded by          the stage                             read by
//   producer warp 0    activations, k 0..63        --.-->    every warpgroup, as wgmma's B operand
//   producer warp 1    activations, k 64..127      --'
//   producer warp 2    packed tiles 0, 1, ...      --.-->    each consumer warp decodes one into A fragments
//   producer warp 3    tile scales 0, 1, ...       --'
//
// A warpgroup drains its wgmmas after each K tile, and relies on the others to keep the tensor cores busy. So
// a CTA with few tiles may have two consumer groups, which take the same tiles and alternate K tiles.
#pragma once

#include "../common/warpgroups.cuh"
#include "../weights/tile_wgmma.cuh"
#include "split.cuh"
#include "staged.cuh"

#if __CUDA_ARCH__ == 900

// With few rows a wgmma is too short to hide FP4's decoding, so several share a fence.
template <class Format, int N8Tiles>
constexpr int kWgmmaBatch = Format::kScaling != Scaling::kExact || N8Tiles > 8 ? 1
                            : N8Tiles > 4                                      ? 2
                                                                               : 4;

// A consumer warp's group, and its tile in the CTA.
struct WarpCoord {
  int consumer_group, tile;
};

// A CTA's rows, tiles and K tiles, and the TMA loads that fill a stage.
template <class Format, int N8Tiles>
struct WgmmaCta {
  static constexpr uint32_t kBoxBytes = WgmmaStage<N8Tiles>::kBoxBytes, kTilesAt = 2 * kBoxBytes;

  const GemvWgmmaParams& s;
  const PackedWeights& w = s.split.problem.weights;
  const CtaCoord coord{s.tiling};
  const StagedTiles<Format> tiles{s.packed_tiles, w, 0,
                                  int(s.first_tile + coord.column_block * s.block_tiles), s.block_tiles};
  const int first_row = coord.row_block * s.block_rows;
  const int first_k_tile = w.k_tiles * blockIdx.y / gridDim.y;
  const int k_tiles = w.k_tiles * (blockIdx.y + 1) / gridDim.y - first_k_tile;

  __device__ int rows() const { return min(s.split.problem.batch - first_row, s.block_rows); }
  __device__ uint32_t scales_at() const { return kTilesAt + tiles.count * kPackedTileBytes<Format>; }

  __device__ void produce(const WgmmaPipeline& pipeline, int producer) const {
    if (producer < 2) {
      pipeline.produce(k_tiles, [&](int k_iter, uint32_t stage, MBarrier full) {
        full.arrive_expect_tx(s.block_rows * kLineBytes);
        tma_load_2d(stage + producer * kBoxBytes, s.activations,
                    (first_k_tile + k_iter) * kKTileBytes + producer * kLineBytes, first_row, full);
      });
    } else if (producer == 2) {
      pipeline.produce(k_tiles, [&](int k_iter, uint32_t stage, MBarrier full) {
        tiles.copy_tiles(first_k_tile + k_iter, stage + kTilesAt, full);
      });
    } else {
      pipeline.produce(k_tiles, [&](int k_iter, uint32_t stage, MBarrier full) {
        tiles.copy_scales(first_k_tile + k_iter, stage + scales_at(), full);
      });
    }
  }

  // The first TMA loads wait for the mbarriers and descriptors, so prefetch their weights into L2.
  __device__ void prefetch(int warp) const {
    constexpr int kPrefetchedKTiles = 2;
    if (warp == 0) prefetch_tensormap(s.activations);
    if (warp == 2) prefetch_tensormap(s.packed_tiles);
    if (warp < kWarpgroupWarps) return;
    const WarpCoord own = coord_of(warp - kWarpgroupWarps);
#pragma unroll 1
    for (int k_tile = own.consumer_group; k_tile < min(k_tiles, kPrefetchedKTiles * s.consumer_groups);
         k_tile += s.consumer_groups)
      tiles.prefetch(first_k_tile + k_tile, own.tile);
  }

  // Warpgroup g is in group g % consumer_groups, so that both groups' accumulators for the same columns are
  // adjacent in shared memory.
  __device__ WarpCoord coord_of(uint32_t consumer) const {
    const uint32_t warpgroup = consumer / kWarpgroupWarps, shift = s.consumer_groups - 1;
    return {int(warpgroup & shift), int((warpgroup >> shift) * kWarpgroupWarps + consumer % kWarpgroupWarps)};
  }

  __device__ TileOffsets offsets_of(int tile) const {
    return TileOffsets::of<Format>(kTilesAt, tile, scales_at() + tiles.scales_of(tile));
  }
};

// Transposes the accumulators through shared memory, for row-major stores. Then sums the consumer groups, and
// reduces split-K.
template <class Format, int N8Tiles>
__device__ inline void reduce_and_store(const WgmmaCta<Format, N8Tiles>& cta, uint32_t smem_at, int consumer,
                                        const float (&acc)[N8Tiles][4]) {
  const GemvParams& p = cta.s.split.problem;
  const SharedAccumulators<kWarpgroupWarps, N8Tiles> smem_acc{smem_at};
  const WarpCoord own = cta.coord_of(consumer);
  const int warpgroup = consumer / kWarpgroupWarps, consumer_groups = cta.s.consumer_groups;
  smem_acc.store_tile(warpgroup, consumer % kWarpgroupWarps, acc);

  const uint32_t first_group_acc =
      smem_at + (warpgroup - own.consumer_group) * smem_acc.kFloats * sizeof(float);
  const int in_block = own.tile / kWarpgroupWarps * smem_acc.kColumns;
  const SplitKReducer<smem_acc.kColumns> reducer{
      cta.s.split, first_group_acc, cta.first_row, cta.rows(), cta.tiles.first * kTileColumns + in_block,
      in_block};
  const float factor = output_factor<Format>(p) * wgmma_factor<Format, N8Tiles>();
  // Written plainly, these two would add a few instructions to the mainloop.
  const int thread = own.consumer_group * kWarpgroupLanes + materialize(threadIdx.x) % kWarpgroupLanes;
  const int threads = consumer_groups == 1 ? kWarpgroupLanes : 2 * kWarpgroupLanes;
  if (p.gated) {  // K is then not split
    constexpr int kThreadsPerRow = reducer.kVectorsPerRow / 2;
    const uint32_t column = thread % kThreadsPerRow * 4;
    WgmmaPipeline::sync_consumers();
    return write_gated<typename Format::Element, 4>(
        p.output, reducer.first_column / 2 + column, factor, cta.first_row, thread / kThreadsPerRow,
        threads / kThreadsPerRow, reducer.rows, [&](int row, uint32_t offset) {
          return floats_of(smem_acc.sum_four(warpgroup - own.consumer_group, consumer_groups, row,
                                             gate_column(column) + offset));
        });
  }
  if (consumer_groups > 1 || reducer.dsmem.exists()) {
    WgmmaPipeline::sync_consumers();
    reducer.dsmem.wait_for_cluster_init();
    const int column = thread % reducer.kVectorsPerRow * 4;
    for (int row = thread / reducer.kVectorsPerRow; row < reducer.rows;
         row += threads / reducer.kVectorsPerRow)
      reducer.put(row, column,
                  smem_acc.sum_four(warpgroup - own.consumer_group, consumer_groups, row, column));
  }
  reducer.template reduce<typename Format::Element>(factor, thread, threads,
                                                    [] { WgmmaPipeline::sync_consumers(); });
}

template <class Format, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(kMaxConsumers<Format, N8Tiles>)), 1)
    gemv_wgmma(const __grid_constant__ GemvWgmmaParams s) {
  const WgmmaPipeline pipeline{s.pipeline, s.consumer_groups};
  const WgmmaCta<Format, N8Tiles> cta{s};
  cta.prefetch(pipeline.warp);
  prefetch_and_wait<Format>(s.split.problem, cta.first_k_tile, blockIdx.x);
  pdl_launch_dependents();
  const ReductionBuffer dsmem{s.split.dsmem};
  dsmem.init(threadIdx.x == 0);

  const auto producer = [&](int warp) {
    if (elect_one()) {
      cta.produce(pipeline, warp);
      // A tail launch, which starts early under PDL, must not finish before the main launch.
      pdl_wait();
    }
    dsmem.wait_for_cluster_init();
  };
  const auto consumer = [&](int warp) {
    const WarpCoord coord = cta.coord_of(warp);
    const TileOffsets own = cta.offsets_of(coord.tile);
    float acc[N8Tiles][4] = {};
    pipeline.consume(
        cta.k_tiles,
        [&](uint32_t stage) {
          wgmma_k_tile<Format, kWgmmaBatch<Format, N8Tiles>>(acc, WgmmaStage<N8Tiles>{stage, own});
        },
        coord.consumer_group);
    pipeline.sync_consumers();  // the epilogue reuses the stages' memory
    reduce_and_store(cta, pipeline.start, warp, acc);
  };
  pipeline.run<kMaxConsumers<Format, N8Tiles>>(kWarpgroupWarps, producer, consumer);
}

#endif

// On other GPUs these modules are empty.
template <class Format>
void list_wgmma_kernels() {
#if __CUDA_ARCH__ == 900
  instantiate(gemv_wgmma<Format, 2>, gemv_wgmma<Format, 3>, gemv_wgmma<Format, 4>, gemv_wgmma<Format, 6>,
              gemv_wgmma<Format, 8>, gemv_wgmma<Format, 12>, gemv_wgmma<Format, 16>);
  // These sizes leave no registers for a second set of accumulators.
  if constexpr (kScalesWeights<Format, 32>)
    instantiate(gemv_wgmma<Format, 18>, gemv_wgmma<Format, 20>, gemv_wgmma<Format, 32>);
  // The alternatives to wgmma for up to 24 rows of a small layer.
  instantiate(gemv_direct<Format, 1, 3>, gemv_split<Format, 3>);
  // With up to 8 rows, this keeps more bytes in flight than gemv_direct, which pays with HBM3e.
  instantiate(gemv_staged<Format, 1>);
#endif
}
