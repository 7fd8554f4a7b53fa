// One K block of the block-scaled FP8 GEMM on mma.sync. The weights are the A operand.
//
// Values are widened to f16, whose MMA has exact products and f32 accumulators. Hopper's FP8 MMA accumulates
// with fewer bits, and at these batch sizes the loads hide most of the compute anyway.
#pragma once

#include "../common/mma.cuh"
#include "params.cuh"

#if __CUDA_ARCH__ >= 890

constexpr float kWidenFactor = 1;

// Four E4M3 values as two pairs of f16, exactly.
__device__ inline uint2 widen(uint32_t four) {
  uint2 pairs;
  asm("{ .reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, "
      "high; }"
      : "=r"(pairs.x), "=r"(pairs.y)
      : "r"(four));
  return pairs;
}

#else

// Without FP8 conversions, shifts place the bits. That gives value / 256, in a permuted order of k.
constexpr float kWidenFactor = 256 * 256;

__device__ inline uint2 widen(uint32_t four) {
  const auto odd_bytes = [](uint32_t bytes) { return (bytes & 0x80008000) | (bytes >> 1 & 0x3f803f80); };
  return {odd_bytes(four << 8), odd_bytes(four)};
}

#endif

// A lane's quarter of one row of a K block. The weights' layout says which.
struct RowPart {
  uint4 halves[2];

  __device__ uint2 widened(int word) const {
    const uint4 v = halves[word / 4];
    return widen(word % 4 == 0 ? v.x : word % 4 == 1 ? v.y : word % 4 == 2 ? v.z : v.w);
  }
};

// A lane's fragments and scales for one K block.
template <int Tiles, int N8Tiles>
struct KBlockFragments {
  RowPart w[Tiles][2];  // rows lane / 4 and lane / 4 + 8 of each tile
  float w_scales[Tiles][2];
  RowPart a[N8Tiles];          // row lane / 4 of each n8 tile
  float a_scales[N8Tiles][2];  // for the accumulators' rows: lane % 4 * 2 and the next

  template <int AllN8Tiles>
  __device__ void mma_into(Accumulators<Tiles, AllN8Tiles>& acc, int first_n8) const {
    Accumulators<Tiles, N8Tiles> unscaled = {};
#pragma unroll
    for (int word = 0; word < 8; ++word) {
      const auto weights = [&](int tile) {
        const uint2 upper = w[tile][0].widened(word), lower = w[tile][1].widened(word);
        return FragA{upper.x, lower.x, upper.y, lower.y};
      };
      mma_tiles<f16>(unscaled, weights, [&](int n8) { return a[n8].widened(word); });
    }
    for_each_acc<Tiles, N8Tiles>([&](AccCoord at) {
      AccCoord{at.tile, first_n8 + at.n8, at.lower, at.odd}.of(acc) +=
          at.of(unscaled) * kWidenFactor * (a_scales[at.n8][at.odd] * w_scales[at.tile][at.lower]);
    });
  }
};
