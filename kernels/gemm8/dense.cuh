// The dense GEMM on 8-bit wgmma. CTAs are persistent, so the producers fill the next output tile's stages
// during the epilogue. Where K is split, a CTA has one tile, and ../gemv/reduce.cuh sums it.
//
//   producer warp 0   activations, by multicast in a pair of CTAs
//   producer warp 1   row scales
//   producer warp 2   packed tiles
//   producer warp 3   tile scales, and any column scales
#pragma once

#include "../gemv/reduce.cuh"
#include "mainloop.cuh"
#include "multicast.cuh"
#include "swapped.cuh"

#if __CUDA_ARCH__ == 900

template <class Decoder>
__device__ inline void produce_dense(const Gemm8DenseParams& s, const WgmmaPipeline& pipeline,
                                     MulticastPair pair, int warp) {
  Pipeline::Cursor cursor;
  const auto each_stage = [&](auto fill) {
    for_each_dense_tile(s, [&](DenseTile tile) {
#pragma unroll 1
      for (int k_tile = tile.first_k_tile; k_tile < tile.first_k_tile + tile.k_tiles; ++k_tile)
        pipeline.produce_one(cursor, [&](uint32_t stage, MBarrier full) { fill(tile, k_tile, stage, full); });
    });
  };
  const auto weights_of = [&](DenseTile tile) {
    return StagedTiles<PackedFormat<Decoder>>{s.packed_tiles, s.split.problem.weights, 0, tile.first_tile,
                                              s.block_tiles};
  };

  // Only the activations wait for the quantiser.
  if (warp < 2) pdl_wait();
  if (warp == 0) {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      full.arrive_expect_tx(s.block_rows * kLineBytes);
      if (!pair.exists) return tma_load_2d(stage, s.activations, k_tile * kTileK, tile.first_row, full);
      const int own = blockIdx.x % 2 * (s.block_rows / 2);
      pair.load(cursor, stage + own * kLineBytes, s.activations, k_tile * kTileK, tile.first_row + own, full);
    });
  } else if (warp == 1) {
    each_stage([&](DenseTile tile, int k_tile, uint32_t stage, MBarrier full) {
      if (pair.exists) pair.tell_peer_empty(cursor);
      if (Decoder::kScales != Scales::kBothEachKTile && k_tile + 1 < tile.first_k_tile + tile.k_tiles)
        return full.arrive();
      const uint32_t bytes = s.block_rows * sizeof(float);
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

// Reduces a split of K, through the stages' memory.
template <class T, int N8Tiles>
__device__ inline void reduce_split(const Gemm8DenseParams& s, DenseTile tile, int rows, uint32_t smem_at,
                                    int warpgroup) {
  const SharedAccumulators<kWarpgroupWarps, N8Tiles> smem_acc{smem_at};
  const int in_block = warpgroup * smem_acc.kColumns, thread = threadIdx.x % kWarpgroupLanes;
  const SplitKReducer<smem_acc.kColumns> reducer{
      s.split,
      uint32_t(smem_at + warpgroup * smem_acc.kFloats * sizeof(float)),
      tile.first_row,
      rows,
      tile.first_tile * kTileColumns + in_block,
      in_block};
  if (reducer.dsmem.exists()) {
    sync_warpgroup();
    reducer.dsmem.wait_for_cluster_init();
    const int column = thread % reducer.kVectorsPerRow * 4;
    for (int row = thread / reducer.kVectorsPerRow; row < rows;
         row += kWarpgroupLanes / reducer.kVectorsPerRow)
      reducer.put(row, column, smem_acc.sum_four(warpgroup, 1, row, column));
  }
  reducer.template reduce<T>(1, thread, kWarpgroupLanes, sync_warpgroup);
}

// A warpgroup's box i is its n8 tile i, transposed.
template <class T, int N8Tiles>
__device__ inline void store_tile(const BoxStore& boxes, const float (&product)[N8Tiles][4], DenseTile tile,
                                  uint32_t warp) {
  constexpr int kStep = N8Tiles < kStoreBoxMultiple ? N8Tiles : kStoreBoxMultiple;
  const uint32_t matrix = threadIdx.x % kWarpLanes / 8, row = matrix / 2 * kN8Rows + threadIdx.x % 8;
  const uint32_t own = swizzled(row * kLineBytes + (warp % kWarpgroupWarps * 2 + matrix % 2) * kVectorBytes);
  const int column = tile.first_tile * kTileColumns + warp / kWarpgroupWarps * kBoxColumns;
  boxes.store<N8Tiles, kStep>(
      [&](int first, uint32_t to) {
#pragma unroll
        for (int i = 0; i < kStep; i += 2)
          stmatrix_x4<T, true>(to + i * kSwizzleBytes + own, product[first + i], product[first + i + 1]);
      },
      [&](int box) {
        return int2{column, box * kN8Rows < boxes.s.block_rows ? tile.first_row + box * kN8Rows : -1};
      });
}

template <class Decoder, int N8Tiles>
__device__ inline void consume_dense(const Gemm8DenseParams& s, const WgmmaPipeline& pipeline,
                                     uint32_t warp) {
  Consumer8<Decoder, N8Tiles> consumer{pipeline, s.layout, warp, s.is_bf16,
                                       PingPong{kCanPingPong<Decoder, N8Tiles> && s.ping_pong}};
  const int warpgroup = warp / kWarpgroupWarps;
  for_each_dense_tile(s, [&](DenseTile tile) {
    float product[N8Tiles][4];
    const uint32_t last_stored = s.split.problem.weights.tiles - 1 - tile.first_tile;
    consumer.multiply(product, tile.k_tiles, min(warp, last_stored), [] {});
    const int rows = min(s.split.problem.batch - tile.first_row, s.block_rows);
    if constexpr (N8Tiles <= kMaxSplitN8Tiles) {
      if (gridDim.y > 1) {
        pipeline.sync_consumers();
        SharedAccumulators<kWarpgroupWarps, N8Tiles>{pipeline.start}.store_tile(
            warpgroup, warp % kWarpgroupWarps, product);
        return with_dtype(s.is_bf16, [&](auto zero) {
          reduce_split<decltype(zero), N8Tiles>(s, tile, rows, pipeline.start, warpgroup);
        });
      }
    }
    if (s.store_boxes > 0) {
      const BoxStore boxes{s, pipeline, uint32_t(warpgroup)};
      return with_dtype(s.is_bf16,
                        [&](auto zero) { store_tile<decltype(zero)>(boxes, product, tile, warp); });
    }
    consumer.transpose(product, rows, sync_warpgroup, [&](auto buffers, int first) {
      constexpr int kThreadsPerRow = buffers.kColumns / 4;
      const uint32_t thread = threadIdx.x % kWarpgroupLanes, own = thread % kThreadsPerRow * 4;
      const uint32_t column = tile.first_tile * kTileColumns + warpgroup * buffers.kColumns + own;
      with_dtype(s.is_bf16, [&](auto zero) {
        Epilogue<decltype(zero), 4>{s.split.problem.output, column, 1}.template write<4>(
            tile.first_row + first, thread / kThreadsPerRow, kWarpgroupLanes / kThreadsPerRow,
            min(rows - first, consumer.kEpilogueRows),
            [&](int row) { return floats_of(buffers.sum_four(warpgroup, 1, row, own)); });
      });
    });
  });
}

template <class Decoder, int N8Tiles>
__global__ void __launch_bounds__((pipeline_threads(max_consumers8<Decoder, N8Tiles>())), 1)
    gemm8_dense(const __grid_constant__ Gemm8DenseParams s) {
  const WgmmaPipeline pipeline{s.layout.pipeline};
  const MulticastPair pair{s.multicast > 1, s.layout.own_at};
  const ReductionBuffer dsmem{s.split.dsmem};
  if (pipeline.warp == 0) prefetch_tensormap(s.activations);
  if (pipeline.warp == 2) prefetch_tensormap(s.packed_tiles);
  if (pipeline.warp == 3 && s.store_boxes > 0) prefetch_tensormap(s.output);
  pdl_launch_dependents();
  dsmem.init(threadIdx.x == 0);
  pair.init(pipeline.depth);

  const auto producer = [&](int warp) {
    pair.wait_for_peer_init();
    if (elect_one()) produce_dense<Decoder>(s, pipeline, pair, warp);
    dsmem.wait_for_cluster_init();
  };
  const auto consumer = [&](int warp) {
    pair.wait_for_peer_init();
    if constexpr (std::is_same_v<Decoder, FP8BlocksSwapped>) {
      consume_swapped<N8Tiles>(s, pipeline, warp);
    } else {
      consume_dense<Decoder, N8Tiles>(s, pipeline, warp);
    }
    BoxStore::wait();
  };
  constexpr int kArrivals = kWarpgroupWarps + std::is_same_v<Decoder, Int4RoundedToFP8>;
  pipeline.run<max_consumers8<Decoder, N8Tiles>(), 1, kProducerRegisters>(kArrivals, producer, consumer);
}

template <class Decoder>
void list_dense_kernels() {
  instantiate(gemm8_dense<Decoder, 2>, gemm8_dense<Decoder, 4>, gemm8_dense<Decoder, 8>,
              gemm8_dense<Decoder, 12>, gemm8_dense<Decoder, 16>, gemm8_dense<Decoder, 24>,
              gemm8_dense<Decoder, 32>);
}

#endif
