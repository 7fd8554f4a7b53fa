// The dense GEMM on 8-bit wgmma. CTAs are persistent, so the producers fill the next output tile's stages
// during the epilogue. Where K is split, over CTAs or consumer groups, a CTA has one tile, and
// ../gemv/reduce.cuh sums it.
//
//   producer warp 0   activations
//   producer warp 1   row scales
//   producer warp 2   packed tiles
//   producer warp 3   tile scales, and any column scales
#pragma once

#include "../common/accumulators.cuh"
#include "../gemv/reduce.cuh"
#include "mainloop.cuh"
#include "swapped.cuh"

#if __CUDA_ARCH__ == 900

template <class Decoder>
constexpr bool kWeightsAreB = std::is_same_v<Decoder, FP8BlocksSwapped>;

template <class Decoder, int N8Tiles>
__device__ inline void produce_dense(const Gemm8DenseParams& s, const WgmmaPipeline& pipeline, int warp) {
  Pipeline::Cursor cursor;
  const auto each_stage = [&](auto fill) {
    for_each_dense_tile<N8Tiles, kWeightsAreB<Decoder>>(s, [&](DenseTile tile, auto) {
#pragma unroll 1
      for (int k_tile = tile.first_k_tile; k_tile < tile.first_k_tile + tile.k_tiles; ++k_tile)
        pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) { fill(tile, k_tile, stage, full); });
    });
  };
  const auto weights_of = [&](DenseTile tile) {
    return StagedTiles<PackedFormat<Decoder>>{s.packed_tiles, s.split.problem.weights, 0, tile.first_tile,
                                              tile.tiles};
  };

  // Only the activations wait for the quantiser.
  if (warp < 2) pdl_wait();
  if (warp == 0) {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      full.arrive_expect_tx(tile.rows * kLineBytes);
#pragma unroll 1
      for (int row = 0; row < tile.rows; row += s.box_rows)
        tma_load_2d(stage + row * kLineBytes, s.activations, k_tile * kTileK, tile.first_row + row, full);
    });
  } else if (warp == 1) {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      const bool ends_a_group = k_tile + pipeline.consumer_groups >= tile.first_k_tile + tile.k_tiles;
      if (Decoder::kScales != Scales::kBothEachKTile && !ends_a_group) return full.arrive();
      const uint32_t bytes = tile.rows * sizeof(float);
      full.arrive_expect_tx(bytes);
      cp_async_bulk(stage + s.layout.row_scales_at, s.a.scales + (k_tile * s.a.scale_pitch + tile.first_row),
                    bytes, full);
    });
  } else if (warp == 2) {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      weights_of(tile).copy_tiles(k_tile, stage + s.layout.tiles_at, full);
    });
  } else {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      weights_of(tile).copy_scales(k_tile, stage + s.layout.tile_scales_at, full);
      if constexpr (std::is_same_v<Decoder, Int4RoundedToFP8>) {
        const uint32_t bytes = weights_of(tile).stored() * kTileColumns * sizeof(float);
        full.arrive_expect_tx(bytes);
        cp_async_bulk(stage + s.layout.column_scales_at, s.column_scales + tile.first_tile * kTileColumns,
                      bytes, full);
      }
    });
  }
}

// Reduces a split of K, through the stages' memory. A warpgroup's buffer is next to its twin's in the other
// consumer group.
template <class T, int N8Tiles>
__device__ inline void reduce_split(const Gemm8DenseParams& s, DenseTile tile, int rows, uint32_t smem_at,
                                    int warpgroup) {
  const SharedAccumulators<kWarpgroupWarps, N8Tiles> smem_acc{smem_at};
  const int groups = s.consumer_groups, first_buffer = warpgroup & -groups;
  const int in_block = (warpgroup >> (groups - 1)) * smem_acc.kColumns, threads = groups * kWarpgroupLanes;
  const int thread = (threadIdx.x - kWarpgroupLanes) & (threads - 1);
  const SplitKReducer<smem_acc.kColumns> reducer{
      s.split,
      uint32_t(smem_at + first_buffer * smem_acc.kFloats * sizeof(float)),
      tile.first_row,
      rows,
      tile.first_tile * kTileColumns + in_block,
      in_block};
  if (groups > 1 || reducer.dsmem.exists()) {
    WgmmaPipeline::sync_consumers();
    reducer.dsmem.wait_for_cluster_init();
    const int column = thread % reducer.kVectorsPerRow * 4;
    for (int row = thread / reducer.kVectorsPerRow; row < rows; row += threads / reducer.kVectorsPerRow)
      reducer.put(row, column, smem_acc.sum_four(first_buffer, groups, row, column));
  }
  reducer.template reduce<T>(1, thread, threads, WgmmaPipeline::sync_consumers);
}

// A warpgroup's box i is its n8 tile i, transposed.
template <class T, int N8Tiles>
__device__ inline void store_tile(const BoxStore& boxes, const float (&product)[N8Tiles][4], DenseTile tile,
                                  uint32_t warp) {
  constexpr int kStep = N8Tiles < kStoreBoxMultiple ? N8Tiles : kStoreBoxMultiple;
  const uint32_t own = transposed_offset();
  const int column = tile.first_tile * kTileColumns + warp / kWarpgroupWarps * kBoxColumns;
  boxes.store<N8Tiles, kStep>(
      [&](int first, uint32_t to) {
#pragma unroll
        for (int i = 0; i < kStep; i += 2)
          stmatrix_x4<T, true>(to + i * kSwizzleBytes + own, product[first + i], product[first + i + 1]);
      },
      [&](int box) { return int2{column, box * kN8Rows < tile.rows ? tile.first_row + box * kN8Rows : -1}; });
}

// The epilogue for any output. It transposes kEpilogueN8Tiles at a time, through a buffer of the warpgroup's
// that lies outside the stages, which the next tile is filling.
template <int N8Tiles>
__device__ inline void write_tile(const Gemm8DenseParams& s, const float (&product)[N8Tiles][4],
                                  DenseTile tile, int rows, uint32_t warp) {
  constexpr int kStep = N8Tiles < kEpilogueN8Tiles ? N8Tiles : kEpilogueN8Tiles;
  const SharedAccumulators<kWarpgroupWarps, kEpilogueN8Tiles> buffers{s.layout.epilogue_at};
  constexpr int kThreadsPerRow = buffers.kColumns / 4;
  const uint32_t warpgroup = warp / kWarpgroupWarps, thread = threadIdx.x % kWarpgroupLanes;
  const uint32_t own = thread % kThreadsPerRow * 4;
  const uint32_t column = tile.first_tile * kTileColumns + warpgroup * buffers.kColumns + own;
#pragma unroll 1
  for (int first = 0; first < rows; first += kStep * kN8Rows) {
    // Registers cannot be indexed dynamically.
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; n8 += kStep) {
      if (first == n8 * kN8Rows)
        buffers.store_tile(warpgroup, warp % kWarpgroupWarps,
                           reinterpret_cast<const float (&)[kStep][4]>(product[n8]));
    }
    sync_warpgroup();
    with_dtype(s.is_bf16, [&](auto zero) {
      Epilogue<decltype(zero), 4>{s.split.problem.output, column, 1}.template write<4>(
          tile.first_row + first, thread / kThreadsPerRow, kWarpgroupLanes / kThreadsPerRow,
          min(rows - first, kStep * kN8Rows),
          [&](int row) { return floats_of(buffers.sum_four(warpgroup, 1, row, own)); });
    });
    sync_warpgroup();
  }
}

template <class Decoder, int N8Tiles>
__device__ inline void consume_dense(const Gemm8DenseParams& s, const WgmmaPipeline& pipeline,
                                     uint32_t warp) {
  const uint32_t warpgroup = warp / kWarpgroupWarps, shift = pipeline.consumer_groups - 1;
  const int group = warpgroup & shift;
  Consumer8<Decoder, 1> consumer(pipeline, s.layout, s.is_bf16,
                                 (warpgroup >> shift) * kWarpgroupWarps + warp % kWarpgroupWarps, 0, group);
  for_each_dense_tile<N8Tiles, false>(s, [&](DenseTile tile, auto n8_tiles) {
    float product[1][n8_tiles.value][4];
    consumer.multiply(product, (tile.k_tiles + shift - group) >> shift, n8_tiles.value, [] {});
    const int rows = min(s.split.problem.batch - tile.first_row, tile.rows);
    if constexpr (N8Tiles <= kMaxSplitN8Tiles) {
      if (gridDim.y > 1 || shift > 0) {
        pipeline.sync_consumers();
        SharedAccumulators<kWarpgroupWarps, N8Tiles>{pipeline.start}.store_tile(
            warpgroup, warp % kWarpgroupWarps, product[0]);
        return with_dtype(s.is_bf16, [&](auto zero) {
          reduce_split<decltype(zero), N8Tiles>(s, tile, rows, pipeline.start, warpgroup);
        });
      }
    }
    if (s.store_boxes == 0) return write_tile(s, product[0], tile, rows, warp);
    const BoxStore boxes{s, pipeline, warpgroup};
    with_dtype(s.is_bf16, [&](auto zero) { store_tile<decltype(zero)>(boxes, product[0], tile, warp); });
  });
}

// The first TMA loads wait for the mbarriers and descriptors, so the consumer warps prefetch those weights.
template <class Decoder>
__device__ inline void prefetch_first_weights(const Gemm8DenseParams& s, int warp, int warps) {
  constexpr int kKTiles = 2;
  const DenseTile tile = dense_tile(s, blockIdx.x);
  const StagedTiles<PackedFormat<Decoder>> weights{s.packed_tiles, s.split.problem.weights, 0,
                                                   tile.first_tile, tile.tiles};
#pragma unroll 1
  for (int own = warp; own < tile.tiles; own += warps) {
#pragma unroll
    for (int k_tile = 0; k_tile < kKTiles; ++k_tile) {
      if (k_tile < tile.k_tiles) weights.prefetch(tile.first_k_tile + k_tile, own);
    }
  }
}

template <class Decoder, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(max_consumers8<Decoder, 1, N8Tiles>())), 1)
    gemm8_dense(const __grid_constant__ Gemm8DenseParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline, N8Tiles <= kMaxSplitN8Tiles ? s.consumer_groups : 1};
  const ReductionBuffer dsmem{s.split.dsmem};
  if (pipeline.warp == 0) prefetch_tensormap(s.activations);
  if (pipeline.warp == 2) prefetch_tensormap(s.packed_tiles);
  if (pipeline.warp == 3 && s.store_boxes > 0) prefetch_tensormap(s.output);
  if (pipeline.warp >= kWarpgroupWarps)
    prefetch_first_weights<Decoder>(s, pipeline.warp - kWarpgroupWarps,
                                    blockDim.x / kWarpLanes - kWarpgroupWarps);
  pdl_launch_dependents();
  dsmem.init(threadIdx.x == 0);

  const auto producer = [&](int warp) {
    if (elect_one()) produce_dense<Decoder, N8Tiles>(s, pipeline, warp);
    dsmem.wait_for_cluster_init();
  };
  const auto consumer = [&](int warp) {
    if constexpr (kWeightsAreB<Decoder>) {
      consume_swapped<N8Tiles>(s, pipeline, warp);
    } else {
      consume_dense<Decoder, N8Tiles>(s, pipeline, warp);
    }
    BoxStore::wait();
  };
  constexpr int kArrivals = kWarpgroupWarps + std::is_same_v<Decoder, Int4RoundedToFP8>;
  pipeline.run<max_consumers8<Decoder, 1, N8Tiles>(), 1, kProducerRegisters>(kArrivals, producer, consumer);
}

template <class Decoder>
void list_dense_kernels() {
  instantiate(gemm8_dense<Decoder, 2>, gemm8_dense<Decoder, 4>, gemm8_dense<Decoder, 8>,
              gemm8_dense<Decoder, 12>, gemm8_dense<Decoder, 16>, gemm8_dense<Decoder, 24>,
              gemm8_dense<Decoder, 32>);
}

#endif
