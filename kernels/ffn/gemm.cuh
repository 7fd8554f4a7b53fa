// The block-scaled FP8 GEMM for a few rows, at any shape.
//
// A block takes up to 16 rows from each half of the weights, over all of K. Its warps take turns at
// the blocks of K, with the weights going from memory straight to registers:
//
//                 K block 0   1        2       ...  8        9
//   top tile      warp 0      warp 1   warp 2       warp 0   warp 1
//   bottom tile   warp 0      warp 1   warp 2       warp 0   warp 1
//
// The rows are shared evenly among gridDim.y blocks, so the launcher can fill whole waves. The order
// of a sum depends on K alone, never on N or the grid.
#pragma once

#include "../common/overlap.cuh"
#include "../common/totals.cuh"
#include "product.cuh"

constexpr int kGemmWarps = 8, kTileRows = 16;

// Weights are read once, so they pass L1 by and leave it to the activations. A load takes half of each
// row's 128 bytes, and the hint has the other half come along.
__device__ inline uint4 load_weights(const uint8_t* from) {
  uint4 v;
  asm volatile("ld.global.nc.L1::no_allocate.L2::128B.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(from));
  return v;
}

// Calls store(row of a, j, sum for weight row j, sum for weight row half + j) once for each pair.
// blockIdx.x counts groups of Octets * 8 rows of a.
template <int Octets, class Store>
__device__ inline void gemm(const Operands p, int early, Store store) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, blocks = p.k / kBlock;
  const int first_row = blockIdx.x * Octets * 8, rows = min(p.m - first_row, Octets * 8);
  const int share = p.half / gridDim.y, taller_blocks = p.half % gridDim.y;
  const int first = blockIdx.y * share + min(blockIdx.y, taller_blocks),
            height = share + (blockIdx.y < taller_blocks);

  // Lanes past the last row of either operand repeat it, and their sums are dropped.
  const auto a_row = [&](int row) { return first_row + min(row, rows - 1); };
  const auto w_row = [&](int tile, int row) -> uint32_t {
    return tile * p.half + first + min(row, height - 1);
  };

  allow_next_kernel();
  if ((early & 1) &&
      warp < blocks) {  // memory can work on the first weights while the kernel before this one ends
    asm volatile("prefetch.global.L2 [%0];" ::"l"(
        p.w + int64_t{w_row(lane / kTileRows, lane % kTileRows)} * p.k + warp * kBlock));
  }
  wait_for_previous_kernel();

  float totals[2][Octets][4] = {};
#pragma unroll 1
  for (int block = warp; block < blocks; block += kGemmWarps) {
    const int column = block * kBlock + lane % 4 * 16;
    BlockOperands<2, Octets> own;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t row = w_row(i / 2, i % 2 * 8 + lane / 4);
      const uint8_t* w = p.w + uint64_t{row} * static_cast<uint32_t>(p.k) + column;
      own.w[i / 2][i % 2] = {load_weights(w), load_weights(w + 64)};
      own.w_scales[i / 2][i % 2] = __ldg(p.w_scales + (row / kBlock * blocks + block));
    }
#pragma unroll
    for (int o = 0; o < Octets; ++o) {
      const auto* a = reinterpret_cast<const uint4*>(p.a + (a_row(o * 8 + lane / 4) * p.k + column));
      own.a[o] = {a[0], a[4]};
      for (int i = 0; i < 2; ++i)
        own.a_scales[o][i] = p.a_scales[a_row(o * 8 + lane % 4 * 2 + i) * blocks + block];
    }
    if (lane < (early >> 1) && block + kGemmWarps < blocks)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(
          p.w + int64_t{w_row(lane / kTileRows, lane % kTileRows)} * p.k + (block + kGemmWarps) * kBlock));
    own.add_product_to(totals);
  }

  const WarpTotals<2, Octets> all{0};
  all.store(warp, totals);
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kTileRows; i += blockDim.x) {
    const int row = i / kTileRows, j = i % kTileRows;
    if (j < height)
      store(first_row + row, first + j, all.sum(0, kGemmWarps, row, j),
            all.sum(0, kGemmWarps, row, kTileRows + j));
  }
}
