// The block-scaled FP8 GEMM for many rows, on Hopper's FP8 wgmma. A CTA takes up to 64 rows of a for one or
// both of its consumer warpgroups, and Chunks chunks of the packed weights. A stage holds one K block:
//
//   loaded by              the stage                  read by
//   producer warp 0        a, 128 bytes a row   -->   warpgroup g loads rows 64g.. as A fragments
//   producer warp 1        chunk 0, 1, ...      -->   every warpgroup, as wgmma's B operand
//   producer warps 2, 3    scales               -->   each lane, for its two rows
//
// The activations are the A operand here, so that a lane needs only two of their scales. A chunk's n8 tiles
// alternate between the top and bottom halves, so a lane ends with gate and up of the same columns.
//
// FP8 wgmma accumulates with about 14 bits, so each chunk is promoted to f32 accumulators after each K block.
#pragma once

#include "../common/pdl.cuh"
#include "../common/warpgroups.cuh"
#include "gate.cuh"
#include "weights.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kChunkN8Tiles = 2 * kChunkPairs / kN8Rows, kSlicesPerBlock = kFP8Block / kSliceBytes;
constexpr int kWarpRows = 16, kScaleLanes = 2 * kWarpLanes;
static_assert(kFP8Block % kChunkPairs == 0, "each half of a chunk has one scale");

using ChunkAccumulators = float[kChunkN8Tiles][4];

// A CTA's rows and chunks, and the copies that fill a stage.
template <int Chunks>
struct ChunkCta {
  const FFNWgmmaParams& s;
  const GemmParams& p = s.problem;
  const CtaCoord coord{s.tiling};
  const int rows = s.block_rows, first_row = coord.row_block * rows;
  const int first_pair = coord.column_block * Chunks * kChunkPairs;
  // Chunks past the last are stale bytes. Their results are discarded.
  const int chunks = min(Chunks, (p.half - first_pair) / kChunkPairs);
  const int k_blocks = p.k / kFP8Block;

  __device__ int real_rows() const { return min(rows, p.m - first_row); }
  __device__ uint32_t weights_at() const { return s.stage_rows * kFP8Block; }

  // A stage has two weight scales for each chunk, and then an activation scale for each row.
  __device__ uint32_t scale_at(int index) const {
    return weights_at() + Chunks * kChunkBytes + index * sizeof(float);
  }

  __device__ void copy_a(int k_block, uint32_t stage, MBarrier full) const {
    full.arrive_expect_tx(rows * kFP8Block);
    tma_load_2d(stage, s.a, k_block * kFP8Block, first_row, full);
  }

  __device__ void copy_weights(int k_block, uint32_t stage, MBarrier full) const {
    full.arrive_expect_tx(chunks * kChunkBytes);
    cp_async_bulk(stage + weights_at(), p.w + uint64_t{2 * kFP8Block} * (k_block * p.half + first_pair),
                  chunks * kChunkBytes, full);
  }

  __device__ void copy_scales(int lane, int k_block, uint32_t stage, MBarrier full) const {
    if (lane < 2 * chunks) {
      const uint32_t weight_row = lane % 2 * p.half + first_pair + lane / 2 * kChunkPairs;
      cp_async_4(stage + scale_at(lane), p.w_scales + (weight_row / kFP8Block * k_blocks + k_block));
    }
#pragma unroll 1
    for (int row = lane; row < real_rows(); row += kScaleLanes)
      cp_async_4(stage + scale_at(2 * Chunks + row), p.a_scales + ((first_row + row) * k_blocks + k_block));
    cp_async_mbarrier_arrive(full);
  }
};

__device__ inline FragA load_a(uint32_t stage, int first_row, int slice) {
  const uint32_t lane = threadIdx.x % 32, vector = 2 * slice + lane / 16;
  const uint4 v = ldmatrix_x4(stage + swizzled((first_row + lane % 16) * kLineBytes + vector * kVectorBytes));
  return {v.x, v.y, v.z, v.w};
}

template <int Chunks>
__device__ inline void wgmma_k_block(ChunkAccumulators (&acc)[Chunks], const ChunkCta<Chunks>& cta,
                                     uint32_t stage, int first_row) {
  FragA a[kSlicesPerBlock];
#pragma unroll
  for (int slice = 0; slice < kSlicesPerBlock; ++slice) a[slice] = load_a(stage, first_row, slice);
  const uint32_t own_scales = stage + cta.scale_at(2 * Chunks + first_row + threadIdx.x % 32 / 4);
  const float a_scales[2] = {shared_at<float>(own_scales), shared_at<float>(own_scales + 8 * sizeof(float))};
  const auto weights = SmemDescriptor<kFP8Block / 2>::at(stage + cta.weights_at(), kRowGroupBytes);

#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) {
    const float2 w_scales = shared_at<float2>(stage + cta.scale_at(2 * chunk));
    ChunkAccumulators unscaled;
    fence_accumulators(unscaled);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kSlicesPerBlock; ++slice) {
      const uint32_t offset = chunk * kChunkBytes + slice / 2 * kVectorStride + slice % 2 * kSliceBytes;
      wgmma_async<e4m3>(unscaled, a[slice], weights.plus(offset), slice > 0);
    }
    wgmma_drain(unscaled);
#pragma unroll
    for (int i = 0; i < 4 * kChunkN8Tiles; ++i) {
      const int n8 = i / 4, lower = i % 4 / 2;
      acc[chunk][n8][i % 4] += unscaled[n8][i % 4] * (a_scales[lower] * (n8 % 2 ? w_scales.y : w_scales.x));
    }
  }
}

// The CTA's output tile in shared memory, as bf16 [row][half][column].
template <int Chunks>
struct EpilogueTile {
  static constexpr int kHalfBytes = Chunks * kChunkPairs * sizeof(bf16),
                       kPitch = 2 * kHalfBytes + kVectorBytes;

  uint32_t start;

  __device__ uint32_t at(int row, int half, int vector) const {
    return start + row * kPitch + half * kHalfBytes + vector * kVectorBytes;
  }

  __device__ void store(const ChunkAccumulators (&acc)[Chunks], int first_row) const {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * Chunks * kChunkN8Tiles; ++i) {
      const int lower = i % 2, half = i / 2 % 2, vector = i / 4;
      const float* two = &acc[i / 2 / kChunkN8Tiles][i / 2 % kChunkN8Tiles][2 * lower];
      shared_at<__nv_bfloat162>(at(first_row + lane / 4 + 8 * lower, half, vector) + lane % 4 * 4) =
          __floats2bfloat162_rn(two[0], two[1]);
    }
  }

  // DRAM idles during the epilogue, so all consumer warps share the stores, even those that had no rows.
  __device__ void write(const ChunkCta<Chunks>& cta) const {
    constexpr int kPerVector = kVectorBytes / sizeof(bf16), kVectorsPerHalf = kHalfBytes / kVectorBytes;
    const GemmParams& p = cta.p;
    const auto output = [&](int64_t index) -> uint4& {
      return *reinterpret_cast<uint4*>(static_cast<bf16*>(p.output) + index);
    };
#pragma unroll 1
    for (int i = threadIdx.x - kWarpgroupLanes; i < cta.real_rows() * kVectorsPerHalf;
         i += kFFNConsumers * kWarpgroupLanes) {
      const int own_row = i / kVectorsPerHalf, vector = i % kVectorsPerHalf;
      const int64_t row = cta.first_row + own_row, column = cta.first_pair + vector * kPerVector;
      if (column >= p.half) continue;
      const uint4 top = shared_vector(at(own_row, 0, vector)), bottom = shared_vector(at(own_row, 1, vector));
      if (cta.s.activation == kNotGated) {
        output(2 * row * p.half + column) = top;
        output((2 * row + 1) * p.half + column) = bottom;
      } else {
        output(row * p.half + column) = gate_up(top, bottom, cta.s.activation);
      }
    }
  }
};

template <int Chunks>
__global__ void __launch_bounds__(pipeline_threads(kFFNConsumers), 1)
    ffn_wgmma(const __grid_constant__ FFNWgmmaParams s) {
  const WgmmaPipeline pipeline{s.pipeline};
  const ChunkCta<Chunks> cta{s};
  pdl_launch_dependents();

  // The weights need no PDL wait. The consumers wait through the full mbarriers.
  const auto producer = [&](int warp) {
    if (warp != 1) pdl_wait();
    if (warp >= 2) {
      pipeline.produce(cta.k_blocks, [&](int k_block, uint32_t stage, MBarrier full) {
        cta.copy_scales(threadIdx.x % kScaleLanes, k_block, stage, full);
      });
      cp_async_commit_and_wait<0>();
    } else if (elect_one()) {
      pipeline.produce(cta.k_blocks, [&](int k_block, uint32_t stage, MBarrier full) {
        if (warp == 0) cta.copy_a(k_block, stage, full);
        if (warp == 1) cta.copy_weights(k_block, stage, full);
      });
    }
  };
  const auto consumer = [&](int warp) {
    const EpilogueTile<Chunks> epilogue{pipeline.start};
    const bool has_rows = warp / kWarpgroupWarps * kWarpgroupWarps * kWarpRows < cta.real_rows();
    ChunkAccumulators acc[Chunks] = {};
    if (has_rows) {
      pipeline.consume(cta.k_blocks,
                       [&](uint32_t stage) { wgmma_k_block(acc, cta, stage, warp * kWarpRows); });
    } else {
      pipeline.consume(cta.k_blocks, [](uint32_t) {});
    }
    pipeline.sync_consumers();  // the epilogue reuses the stages' memory
    if (has_rows) epilogue.store(acc, warp * kWarpRows);
    pipeline.sync_consumers();
    epilogue.write(cta);
  };
  pipeline.run<kFFNConsumers>(2 + kScaleLanes, producer, consumer);
}

#endif
