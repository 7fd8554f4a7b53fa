// Helpers of the tuned kernels. All of them reduce in a fixed order, so their outputs are deterministic.
#pragma once

#include "../common/accumulators.cuh"
#include "../weights/tile_mma.cuh"
#include "params.cuh"

// A run's byte offset from the K tile's first run, in a row of activations. If the row ends halfway through
// the K tile, its first half is read again, and multiplies zero weights.
template <class Format>
__device__ inline uint32_t run_offset(const GemvParams& p, int k_tile, int run) {
  const uint32_t second_half = k_tile < p.row_bytes / kKTileBytes ? kKTileBytes / 2 : 0;
  return run / 2 * second_half + 2 * first_k<Format>(run % 2, 0);
}

template <class Format>
__device__ inline float output_factor(const GemvParams& p) {
  return Format::kHasGlobalScale ? *p.global_scale : 1;
}

// Scales and stores four outputs of a row, stopping at N. `column` must be a multiple of four.
template <class T>
__device__ inline void store_four(const GemvParams& p, int row, int column, float4 acc, float factor) {
  const T values[4] = {T(acc.x * factor), T(acc.y * factor), T(acc.z * factor), T(acc.w * factor)};
  T* to = static_cast<T*>(p.output) + (int64_t{row} * p.n + column);
  if (p.n % 4 == 0 && column < p.n) {
    const auto pair = [&](int i) { return bit_cast<uint32_t>(Pair<T>{values[i], values[i + 1]}); };
    *reinterpret_cast<uint2*>(to) = {pair(0), pair(2)};
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (column + i < p.n) to[i] = values[i];
  }
}
