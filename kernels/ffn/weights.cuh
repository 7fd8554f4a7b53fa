// The GEMM's two weight layouts. In both, a CTA takes up to Tiles groups of 8 rows from each half.
//
// A layout provides:
//   first, height              the CTA's rows in a half
//   load(row_group, k_block)   this lane's part of row lane / 4 of a group; the top half's groups come first
//   kQuadBytes, kVectorsApart  where a part's two vectors lie in the K block
//   row(row_group)             a weight row with the same scales as that row
#pragma once

#include "../common/load.cuh"
#include "../weights/packed.cuh"
#include "block_mma.cuh"

// A lane's first load brings the row's whole cache line into L1 in one request, and its second hits. The line
// is then evicted first, which leaves L1 to the activations.
LOAD_VECTOR(load_in_row, ".nc.L1::evict_first.L2::128B")

// The source layout. Rows are divided evenly among gridDim.y CTAs, so that the planner can fill whole waves.
// Lanes past a CTA's last row repeat it.
template <int Tiles>
struct RowMajor {
  static constexpr int kTiles = Tiles, kQuadBytes = 32, kVectorsApart = 16;

  const GemmParams& p;
  int first, height;

  __device__ explicit RowMajor(const GemmParams& p) : p(p) {
    const int per_cta = p.half / gridDim.y, taller_blocks = p.half % gridDim.y;
    first = blockIdx.y * per_cta + min(blockIdx.y, taller_blocks);
    height = per_cta + (blockIdx.y < taller_blocks);
  }

  __device__ uint32_t row(int row_group) const {
    return row_group / Tiles * p.half + first +
           min(row_group % Tiles * 8 + int(threadIdx.x % 32 / 4), height - 1);
  }

  __device__ RowPart load(int row_group, int k_block) const {
    const uint8_t* w = p.w + uint64_t{row(row_group)} * static_cast<uint32_t>(p.k) +
                       (k_block * kFP8Block + threadIdx.x % 4 * kQuadBytes);
    return {load_in_row(w), load_in_row(w + kVectorsApart)};
  }
};

constexpr int kRowGroupBytes = 8 * kFP8Block;

// ../weights/packed.cuh's FP8 layout, with a tile's upper columns from the top half and its lower ones from
// the bottom half. A warp's loads are contiguous. The scales stay in their source layout.
template <int Tiles>
struct Packed {
  static constexpr int kTiles = Tiles, height = 8 * Tiles, kQuadBytes = 16, kVectorsApart = 64;

  const GemmParams& p;
  int first = blockIdx.y * height;
  uint32_t own_vector = materialize(k_major_position(threadIdx.x % 32) * kVectorBytes);

  __device__ explicit Packed(const GemmParams& p) : p(p) {}

  __device__ uint32_t row(int row_group) const { return row_group / Tiles * p.half + first; }

  __device__ RowPart load(int row_group, int k_block) const {
    const uint8_t* w =
        start(k_block) + own_vector + (row_group % Tiles * 2 + row_group / Tiles) * kRowGroupBytes;
    return {load_once(w), load_once(w + kVectorStride)};
  }

  __device__ void prefetch(int k_block) const {
    const int line = threadIdx.x % 32;
    if (line < 2 * height) prefetch_line(start(k_block) + line * kLineBytes);
  }

 private:
  __device__ const uint8_t* start(int k_block) const {
    return p.w + uint64_t{2 * Tiles * kRowGroupBytes} * (k_block * gridDim.y + blockIdx.y);
  }
};
