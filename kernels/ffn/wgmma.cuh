// The block-scaled FP8 GEMM for many rows, on Hopper's FP8 wgmma. A block takes up to 64 rows of a for one or
// both of its consumer warpgroups, and Chunks chunks of the packed weights. A stage of its pipeline is one
// block of K:
//
//   who loads              the stage                  who multiplies
//   producer warp 0        a, 128 bytes a row   -->   warpgroup g takes rows 64g.. into its registers
//   producer warp 1        chunk 0, 1, ...      -->   every warpgroup, from shared memory
//   producer warps 2, 3    scales               -->   each lane, for its two rows
//
// Here a is the wide operand, so that a lane's sums need only two of its scales. A chunk's octets are by
// turns from the top half and the bottom, so a lane ends with gate and up of the same columns.
//
// The FP8 unit keeps about 14 bits of a sum, so each chunk's sums move to f32 totals after each block of K.
#pragma once

#include "../common/overlap.cuh"
#include "../common/pipeline.cuh"
#include "gate.cuh"
#include "weights.cuh"

#if __CUDA_ARCH__ == 900

constexpr int kChunkOctets = 2 * kChunkPairs / kOctetRows, kSlicesPerBlock = kFP8Block / kSliceBytes;
constexpr int kWarpRows = 16, kScaleLanes = 2 * kWarpLanes;
static_assert(kFP8Block % kChunkPairs == 0, "each half of a chunk has one scale");

using ChunkSums = float[kChunkOctets][4];

// A block's rows and chunks, and the copies that bring a block of K into a stage.
template <int Chunks>
struct ChunkShare {
  const FFNWgmmaParams& s;
  const GemmParams& p = s.product;
  const Place place{s.tiling};
  const int rows = s.block_rows, first_row = place.row_block * rows;
  const int first_pair = place.column_block * Chunks * kChunkPairs;
  // Chunks past the last are stale bytes. Their sums are dropped.
  const int chunks = min(Chunks, (p.half - first_pair) / kChunkPairs);
  const int blocks = p.k / kFP8Block;

  __device__ int real_rows() const { return min(rows, p.m - first_row); }
  __device__ uint32_t weights_at() const { return s.stage_rows * kFP8Block; }

  // The scales are two for each chunk, and then one for each row.
  __device__ uint32_t scale_at(int index) const {
    return weights_at() + Chunks * kChunkBytes + index * sizeof(float);
  }

  __device__ void copy_a(int block, uint32_t stage, Barrier full) const {
    full.arrive_announcing(rows * kFP8Block);
    copy_box(stage, s.a, block * kFP8Block, first_row, full);
  }

  __device__ void copy_weights(int block, uint32_t stage, Barrier full) const {
    full.arrive_announcing(chunks * kChunkBytes);
    copy_bulk(stage + weights_at(), p.w + uint64_t{2 * kFP8Block} * (block * p.half + first_pair),
              chunks * kChunkBytes, full);
  }

  __device__ void copy_scales(int lane, int block, uint32_t stage, Barrier full) const {
    if (lane < 2 * chunks) {
      const uint32_t weight_row = lane % 2 * p.half + first_pair + lane / 2 * kChunkPairs;
      copy_word(stage + scale_at(lane), p.w_scales + (weight_row / kFP8Block * blocks + block));
    }
#pragma unroll 1
    for (int row = lane; row < real_rows(); row += kScaleLanes)
      copy_word(stage + scale_at(2 * Chunks + row), p.a_scales + ((first_row + row) * blocks + block));
    arrive_after_copies(full);
  }
};

// In the packed weights a row has its even vectors, and then its odd ones. So slice i of a block of K is
// two vectors of the same kind, and a warp loads a's in that order.
__device__ inline WideOperand load_a(uint32_t stage, int first_row, int slice) {
  const uint32_t lane = threadIdx.x % 32, vector = slice % 2 * 4 + slice / 2 + lane / 16 * 2;
  const uint4 v =
      load_matrices(stage + swizzled((first_row + lane % 16) * kLineBytes + vector * kVectorBytes));
  return {v.x, v.y, v.z, v.w};
}

template <int Chunks>
__device__ inline void add_block(ChunkSums (&totals)[Chunks], const ChunkShare<Chunks>& share, uint32_t stage,
                                 int first_row) {
  WideOperand a[kSlicesPerBlock];
#pragma unroll
  for (int slice = 0; slice < kSlicesPerBlock; ++slice) a[slice] = load_a(stage, first_row, slice);
  const uint32_t own_scales = stage + share.scale_at(2 * Chunks + first_row + threadIdx.x % 32 / 4);
  const float a_scales[2] = {shared_at<float>(own_scales), shared_at<float>(own_scales + 8 * sizeof(float))};
  const auto weights = SharedOperand<kFP8Block / 2>::at(stage + share.weights_at(), kOctetBytes);

#pragma unroll
  for (int chunk = 0; chunk < Chunks; ++chunk) {
    const float2 w_scales = shared_at<float2>(stage + share.scale_at(2 * chunk));
    ChunkSums sums;
    pin_sums(sums);
    publish_registers();
#pragma unroll
    for (int slice = 0; slice < kSlicesPerBlock; ++slice) {
      const uint32_t offset = chunk * kChunkBytes + slice / 2 * (kOctetBytes / 2) + slice % 2 * kSliceBytes;
      start_product<e4m3>(sums, a[slice], weights.plus(offset), slice > 0);
    }
    finish_products(sums);
#pragma unroll
    for (int i = 0; i < 4 * kChunkOctets; ++i) {
      const int octet = i / 4, lower = i % 4 / 2;
      totals[chunk][octet][i % 4] +=
          sums[octet][i % 4] * (a_scales[lower] * (octet % 2 ? w_scales.y : w_scales.x));
    }
  }
}

// A block's totals in shared memory, as [row][half][column] of bf16.
template <int Chunks>
struct TotalsTable {
  static constexpr int kHalfBytes = Chunks * kChunkPairs * sizeof(bf16),
                       kPitch = 2 * kHalfBytes + kVectorBytes;

  uint32_t start;

  __device__ uint32_t at(int row, int half, int vector) const {
    return start + row * kPitch + half * kHalfBytes + vector * kVectorBytes;
  }

  __device__ void store(const ChunkSums (&totals)[Chunks], int first_row) const {
    const uint32_t lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 2 * Chunks * kChunkOctets; ++i) {
      const int lower = i % 2, half = i / 2 % 2, vector = i / 4;
      const float* two = &totals[i / 2 / kChunkOctets][i / 2 % kChunkOctets][2 * lower];
      shared_at<__nv_bfloat162>(at(first_row + lane / 4 + 8 * lower, half, vector) + lane % 4 * 4) =
          __floats2bfloat162_rn(two[0], two[1]);
    }
  }

  // Memory idles meanwhile, so all the consumers share the rows, whichever of them multiplied.
  __device__ void write(const ChunkShare<Chunks>& share) const {
    constexpr int kPerVector = kVectorBytes / sizeof(bf16), kVectorsPerHalf = kHalfBytes / kVectorBytes;
    const GemmParams& p = share.p;
    const auto output = [&](int64_t index) -> uint4& {
      return *reinterpret_cast<uint4*>(static_cast<bf16*>(p.output) + index);
    };
#pragma unroll 1
    for (int i = threadIdx.x - kWarpgroupLanes; i < share.real_rows() * kVectorsPerHalf;
         i += kFFNConsumers * kWarpgroupLanes) {
      const int own_row = i / kVectorsPerHalf, vector = i % kVectorsPerHalf;
      const int64_t row = share.first_row + own_row, column = share.first_pair + vector * kPerVector;
      if (column >= p.half) continue;
      const uint4 top = shared_vector(at(own_row, 0, vector)), bottom = shared_vector(at(own_row, 1, vector));
      if (share.s.activation == kNotGated) {
        output(2 * row * p.half + column) = top;
        output((2 * row + 1) * p.half + column) = bottom;
      } else {
        output(row * p.half + column) = gate_up(top, bottom, share.s.activation);
      }
    }
  }
};

template <int Chunks>
__global__ void __launch_bounds__(pipeline_threads(kFFNConsumers), 1)
    ffn_wgmma(const __grid_constant__ FFNWgmmaParams s) {
  const Pipeline pipeline{s.pipeline};
  const ChunkShare<Chunks> share{s};
  allow_next_kernel();

  // The weights need not wait for the kernel before this one. The consumers do, through the stages.
  const auto producer = [&](int warp) {
    if (warp != 1) wait_for_previous_kernel();
    if (warp >= 2) {
      pipeline.produce(share.blocks, [&](int block, uint32_t stage, Barrier full) {
        share.copy_scales(threadIdx.x % kScaleLanes, block, stage, full);
      });
      finish_copies<0>();
    } else if (elect_one()) {
      pipeline.produce(share.blocks, [&](int block, uint32_t stage, Barrier full) {
        if (warp == 0) share.copy_a(block, stage, full);
        if (warp == 1) share.copy_weights(block, stage, full);
      });
    }
  };
  const auto consumer = [&](int warp) {
    const TotalsTable<Chunks> table{pipeline.start};
    const bool has_rows = warp / kWarpgroupWarps * kWarpgroupWarps * kWarpRows < share.real_rows();
    ChunkSums totals[Chunks] = {};
    if (has_rows) {
      pipeline.consume(share.blocks,
                       [&](uint32_t stage) { add_block(totals, share, stage, warp * kWarpRows); });
    } else {
      pipeline.consume(share.blocks, [](uint32_t) {});
    }
    pipeline.sync_consumers();  // the table takes the stages' place
    if (has_rows) table.store(totals, warp * kWarpRows);
    pipeline.sync_consumers();
    table.write(share);
  };
  pipeline.run<kFFNConsumers>(2 + kScaleLanes, producer, consumer);
}

#endif
