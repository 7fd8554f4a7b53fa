// mma.sync m16n8k16 with f32 accumulators: acc[16][8] += A[16][16] * B[16][8].
//
// The fragments of lane 4 * row + quad_lane, with k = 2 * quad_lane and two 16-bit values to a register:
//
//   frag_a[0]  row `row`,     k and k + 1        frag_b0    k and k + 1,     column `row`
//   frag_a[1]  row `row` + 8, k and k + 1        frag_b1    k + 8 and k + 9, column `row`
//   frag_a[2]  row `row`,     k + 8 and k + 9    acc[0, 1]  row `row`,     columns k and k + 1
//   frag_a[3]  row `row` + 8, k + 8 and k + 9    acc[2, 3]  row `row` + 8, columns k and k + 1
//
// A dot product is independent of the order of k, so callers may permute k, alike in A and B.
#pragma once

#include <type_traits>

#include "module.cuh"

template <class T>
using Pair = std::conditional_t<std::is_same_v<T, f16>, __half2, __nv_bfloat162>;

#if __CUDA_ARCH__ >= 800

#define MMA_16X8X16(type)                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])     \
      : "r"(frag_a[0]), "r"(frag_a[1]), "r"(frag_a[2]), "r"(frag_a[3]), "r"(frag_b0), "r"(frag_b1))

template <class T>
__device__ inline void mma(float (&acc)[4], const uint32_t (&frag_a)[4], uint32_t frag_b0, uint32_t frag_b1) {
  if constexpr (std::is_same_v<T, f16>) {
    MMA_16X8X16("f16");
  } else {
    MMA_16X8X16("bf16");
  }
}

#else

// Emulates a bf16 m16n8k8 with shuffles, since tensor cores take no bf16 before Ampere. It is not inlined, to
// keep the portable build small.
__device__ __noinline__ inline float4 shuffled_bf16_product(uint32_t upper, uint32_t lower, uint32_t frag_b) {
  const auto from = [](uint32_t pair, int lane) {
    pair = __shfl_sync(~0u, pair, lane);
    return float2{__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000)};
  };
  const auto dot = [](float2 a, float2 b) { return a.x * b.x + a.y * b.y; };
  const int row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  float4 acc{};
#pragma unroll 1
  for (int quad_lane = 0; quad_lane < 4; ++quad_lane) {
    const float2 a0 = from(upper, 4 * row + quad_lane), a1 = from(lower, 4 * row + quad_lane);
    const float2 b0 = from(frag_b, 4 * column + quad_lane), b1 = from(frag_b, 4 * column + 4 + quad_lane);
    acc = {acc.x + dot(a0, b0), acc.y + dot(a0, b1), acc.z + dot(a1, b0), acc.w + dot(a1, b1)};
  }
  return acc;
}

template <class T>
__device__ inline void mma_half(float (&acc)[4], uint32_t upper, uint32_t lower, uint32_t frag_b) {
  if constexpr (std::is_same_v<T, f16>) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
        : "r"(upper), "r"(lower), "r"(frag_b));
  } else {
    const float4 half = shuffled_bf16_product(upper, lower, frag_b);
    acc[0] += half.x, acc[1] += half.y, acc[2] += half.z, acc[3] += half.w;
  }
}

template <class T>
__device__ inline void mma(float (&acc)[4], const uint32_t (&frag_a)[4], uint32_t frag_b0, uint32_t frag_b1) {
  mma_half<T>(acc, frag_a[0], frag_a[1], frag_b0);
  mma_half<T>(acc, frag_a[2], frag_a[3], frag_b1);
}

#endif

// A lane's accumulator fragments, for Tiles m16 tiles of weights by N8Tiles n8 tiles of activations.
template <int Tiles, int N8Tiles>
using Accumulators = float[Tiles][N8Tiles][4];

struct FragA {
  uint32_t pairs[4];
};

// Multiplies every tile of weights by every n8 tile of activations, over the same 16 values of k.
// weights(tile) returns the A fragment, and activations(n8) the B fragment as a uint2.
template <class T, int Tiles, int N8Tiles, class Weights, class Activations>
__device__ inline void mma_tiles(Accumulators<Tiles, N8Tiles>& acc, Weights weights,
                                 Activations activations) {
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    const FragA frag_a = weights(tile);
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
      const uint2 frag_b = activations(n8);
      mma<T>(acc[tile][n8], frag_a.pairs, frag_b.x, frag_b.y);
    }
  }
}

// The coordinates of one of a lane's accumulators. Columns and rows are the output's: the MMA's, transposed.
struct AccCoord {
  int tile, n8;
  int lower;  // 0 or 1: the tile's column is lane / 4 + 8 * lower
  int odd;    // 0 or 1: the n8 tile's row is lane % 4 * 2 + odd

  template <class AnyAccumulators>
  __device__ auto& of(AnyAccumulators& acc) const {
    return acc[tile][n8][2 * lower + odd];
  }
};

template <int Tiles, int N8Tiles, class Visit>
__device__ inline void for_each_acc(Visit visit) {
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) {
#pragma unroll
      for (int i = 0; i < 4; ++i) visit(AccCoord{tile, n8, i / 2, i % 2});
    }
  }
}
