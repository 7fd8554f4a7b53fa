// The block-scaled FP8 GEMM for a few rows, at any shape.
//
// A block takes up to 8 * Tiles rows from each half of the weights, over all of K. Its warps take turns
// at the blocks of K, with the weights going from memory straight to registers:
//
//                      K block 0   1        2        3        4
//   rows of the top    warp 0      warp 1   warp 2   warp 3   warp 0   ...
//   and of the bottom  warp 0      warp 1   warp 2   warp 3   warp 0
//
// A warp does not load while it computes, so speed comes from having many on an SM. That is also why
// there is no ring of copies: it needs blocks that stay, with fixed shares, and some SMs then fall behind.
//
// The rows are shared evenly among gridDim.y blocks, so the launcher can fill whole waves. The order
// of a sum depends on K and the number of warps, never on N or the grid.
#pragma once

#include "../common/overlap.cuh"
#include "../common/totals.cuh"
#include "product.cuh"

constexpr int kMaxGemmWarps = 8;

#define LOAD_VECTOR(name, hints)                                  \
  __device__ inline uint4 name(const uint8_t* from) {             \
    uint4 v;                                                      \
    asm volatile("ld.global" hints ".v4.b32 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)     \
                 : "l"(from));                                    \
    return v;                                                     \
  }

// A lane's first load brings a row's whole line into L1 in one request, and its second finds it there.
// The line is then the first to go, which leaves L1 to the activations.
LOAD_VECTOR(load_weights, ".nc.L1::evict_first.L2::128B")
LOAD_VECTOR(load_activations, ".L1::evict_last")

// Calls store(row of a, j, sum for weight row j, sum for weight row half + j) once for each pair.
// With 4 Octets, blockIdx.x counts groups of 32 rows of a. With fewer, they must hold all the rows.
template <int Octets, class Store>
__device__ inline void gemm(const Operands p, bool early, Store store) {
  // One tile needs the fewest registers. With many rows, two halve the traffic of the activations.
  constexpr int kTiles = Octets < 4 ? 1 : 2, kPairs = 8 * kTiles;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32, blocks = p.k / kBlock;
  const int first_row = Octets < 4 ? 0 : blockIdx.x * Octets * 8, rows = min(p.m - first_row, Octets * 8);
  const int share = p.half / gridDim.y, taller_blocks = p.half % gridDim.y;
  const int first = blockIdx.y * share + min(blockIdx.y, taller_blocks),
            height = share + (blockIdx.y < taller_blocks);

  // Lanes past the last row of either operand repeat it, and their sums are dropped.
  const auto a_row = [&](int row) { return first_row + min(row, rows - 1); };
  const auto w_row = [&](int row) -> uint32_t {
    return row / kPairs * p.half + first + min(row % kPairs, height - 1);
  };

  allow_next_kernel();
  // Memory can work on the first weights while the kernel before this one ends.
  if (early && warp < blocks && lane < 2 * kPairs)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(p.w + int64_t{w_row(lane)} * p.k + warp * kBlock));
  wait_for_previous_kernel();

  float totals[kTiles][Octets][4] = {};
#pragma unroll 1
  for (int block = warp; block < blocks; block += warps) {
    const int column = block * kBlock + lane % 4 * 32;
    BlockOperands<kTiles, Octets> own;
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const uint32_t row = w_row(i * 8 + lane / 4);
      const uint8_t* w = p.w + uint64_t{row} * static_cast<uint32_t>(p.k) + column;
      own.w[i / 2][i % 2] = {load_weights(w), load_weights(w + 16)};
      own.w_scales[i / 2][i % 2] = __ldg(p.w_scales + (row / kBlock * blocks + block));
    }
#pragma unroll
    for (int o = 0; o < Octets; ++o) {
      const uint8_t* a = p.a + (a_row(o * 8 + lane / 4) * p.k + column);
      own.a[o] = {load_activations(a), load_activations(a + 16)};
    }
    const float row_scale = p.a_scales[a_row(lane) * blocks + block];
    __syncwarp();  // or the compiler saves registers by loading late, and the warp waits for memory twice
#pragma unroll
    for (int i = 0; i < 2 * Octets; ++i)
      own.a_scales[i / 2][i % 2] = __shfl_sync(~0u, row_scale, i / 2 * 8 + lane % 4 * 2 + i % 2);
    own.add_product_to(totals);
  }

  const WarpTotals<kTiles, Octets> all{0};
  all.store(warp, totals);
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kPairs; i += blockDim.x) {
    const int row = i / kPairs, j = i % kPairs;
    if (j < height)
      store(first_row + row, first + j, all.sum(0, warps, row, j), all.sum(0, warps, row, kPairs + j));
  }
}
