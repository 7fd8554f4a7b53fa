// The dense GEMM's consumer for block-scaled FP8 with many rows. As in ../ffn/wgmma.cuh, the activations are
// the A operand, and the K-major weights are B. A lane then needs two row scales for a K tile, where
// otherwise it loads one for every two accumulators, and shared memory's bandwidth is the bound.
//
// A warpgroup takes 64 rows, and all 8 * N8Tiles columns. It drains its wgmmas for each promotion, so a CTA
// with few rows may have two consumer groups, which alternate K tiles.
#pragma once

#include "mainloop.cuh"
#include "store.cuh"
#include "tiles.cuh"

#if __CUDA_ARCH__ == 900

template <int N8Tiles>
__device__ inline void multiply_swapped(float (&acc)[N8Tiles][4], const Gemm8Layout& layout, uint32_t stage,
                                        uint32_t own_vector, uint32_t own_scales) {
  using Format = FP8<f16>;
  constexpr int kBlockN8Tiles = N8Tiles < kFP8Block / kN8Rows ? N8Tiles : kFP8Block / kN8Rows;
  FragA rows[kSlicesPerKTile8];
#pragma unroll
  for (int slice = 0; slice < kSlicesPerKTile8; ++slice) {
    const uint4 v = ldmatrix_x4(stage + (own_vector ^ slice * kSliceBytes));
    rows[slice] = {v.x, v.y, v.z, v.w};
  }
  const float upper = shared_at<float>(stage + own_scales),
              lower = shared_at<float>(stage + own_scales + kN8Rows * sizeof(float));
  const auto weights = SmemDescriptor<kTileK / 2>::at(stage + layout.tiles_at, kN8Rows * kTileK);

#pragma unroll
  for (int first = 0; first < N8Tiles; first += kBlockN8Tiles) {
    const int tile = first / 2;
    const float of_block =
        shared_at<Format::TileScales>(stage + layout.tile_scales_at + tile * sizeof(Format::TileScales))
            .scale;
    const float scales[2] = {upper * of_block, lower * of_block};
    const auto operand_b = [&](int slice) {
      return weights.plus(tile * kPackedTileBytes<Format> + slice / 2 * kVectorStride +
                          slice % 2 * kSliceBytes);
    };
    float part[kBlockN8Tiles][4];
    wgmma_k_tile8<e4m3>(part, rows, [](int) {}, operand_b, [] {});
#pragma unroll
    for (int i = 0; i < 4 * kBlockN8Tiles; ++i)
      acc[first + i / 4][i % 4] += part[i / 4][i % 4] * scales[i % 4 / 2];
    fence_accumulators(reinterpret_cast<float (&)[kBlockN8Tiles][4]>(acc[first]));
  }
}

// A warpgroup's boxes go down its eight n8 tiles of rows, and then across.
template <class T, int N8Tiles>
__device__ inline void store_swapped(const BoxStore& boxes, const float (&acc)[N8Tiles][4], DenseTile tile,
                                     uint32_t warp) {
  constexpr int kBoxN8Tiles = kBoxColumns / kN8Rows, kBoxesDown = kWarpgroupWarps * kTileColumns / kN8Rows;
  const uint32_t lane = threadIdx.x % kWarpLanes;
  const uint32_t own =
      swizzled((warp % kWarpgroupWarps * kTileColumns + lane % 16) * kLineBytes + lane / 16 * kVectorBytes);
  boxes.store<N8Tiles / kBoxN8Tiles * kBoxesDown, kBoxesDown>(
      [&](int first, uint32_t to) {
#pragma unroll
        for (int i = 0; i < kBoxN8Tiles; i += 2) {
          const int n8 = first / kBoxesDown * kBoxN8Tiles + i;
          stmatrix_x4<T, false>(to + (own ^ i * kVectorBytes), acc[n8], acc[n8 + 1]);
        }
      },
      [&](uint32_t box) {
        const int row = (warp / kWarpgroupWarps * kBoxesDown + box % kBoxesDown) * kN8Rows;
        return int2{int(tile.first_tile * kTileColumns + box / kBoxesDown * kBoxColumns),
                    row < tile.rows ? tile.first_row + row : -1};
      });
}

// Adds the second consumer group's accumulators to the first's, through the stages' memory.
template <int N8Tiles>
__device__ inline void add_consumer_groups(float (&acc)[N8Tiles][4], uint32_t smem_at, int group,
                                           uint32_t warp) {
  const auto partial = [&](int n8) -> float4& {
    return shared_at<float4>(smem_at + ((warp * N8Tiles + n8) * kWarpLanes + threadIdx.x % kWarpLanes) *
                                           sizeof(float4));
  };
  WgmmaPipeline::sync_consumers();
  if (group == 1) {
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) partial(n8) = {acc[n8][0], acc[n8][1], acc[n8][2], acc[n8][3]};
  }
  WgmmaPipeline::sync_consumers();
  if (group == 1) return;
#pragma unroll
  for (int n8 = 0; n8 < N8Tiles; ++n8) {
    const float4 other = partial(n8);
    acc[n8][0] += other.x, acc[n8][1] += other.y, acc[n8][2] += other.z, acc[n8][3] += other.w;
  }
}

template <int N8Tiles>
__device__ inline void consume_swapped(const Gemm8DenseParams& s, const WgmmaPipeline& pipeline,
                                       uint32_t consumer) {
  const uint32_t shift = pipeline.consumer_groups - 1, warpgroup = consumer / kWarpgroupWarps >> shift;
  const uint32_t warp = warpgroup * kWarpgroupWarps + consumer % kWarpgroupWarps;  // in its consumer group
  const int group = consumer / kWarpgroupWarps & shift;
  const uint32_t lane = threadIdx.x % kWarpLanes, first_row = warp * kTileColumns;
  const uint32_t own_vector =
      materialize(swizzled((first_row + lane % 16) * kLineBytes + lane / 16 * kVectorBytes));
  const uint32_t own_scales = materialize(s.layout.row_scales_at + (first_row + lane / 4) * sizeof(float));
  Pipeline::Cursor cursor{group};
  for_each_dense_tile<N8Tiles, true>(s, [&](DenseTile tile, auto n8_tiles) {
    float acc[n8_tiles.value][4] = {};
#pragma unroll 1
    for (int k_tile = group; k_tile < tile.k_tiles; k_tile += pipeline.consumer_groups) {
      const uint32_t stage = pipeline.acquire(cursor);
      __syncwarp();
      multiply_swapped(acc, s.layout, stage, own_vector, own_scales);
      pipeline.release(cursor);
      if (shift > 0) pipeline.advance(cursor);
    }
    if (shift > 0) add_consumer_groups(acc, pipeline.start, group, warp);
    if (group > 0) return;
    const BoxStore boxes{s, pipeline, warpgroup};
    with_dtype(s.is_bf16, [&](auto zero) { store_swapped<decltype(zero)>(boxes, acc, tile, warp); });
  });
}

#endif
