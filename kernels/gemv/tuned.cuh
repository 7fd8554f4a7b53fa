// What the tuned kernels share. All of them add their sums in a fixed order, so every run gives the same
// bits.
#pragma once

#include "../common/totals.cuh"
#include "../weights/unit.cuh"
#include "params.cuh"

// Where a run starts in a row of activations, in bytes from the step's first run. Where the row ends in the
// middle of the step, the first half serves twice, and meets weights of zero.
template <class Format>
__device__ inline uint32_t run_offset(const GemvParams& p, int step, int run) {
  const uint32_t second_half = step < p.row_bytes / kStepBytes ? kStepBytes / 2 : 0;
  return run / 2 * second_half + 2 * first_k<Format>(run % 2, 0);
}

template <class Format>
__device__ inline float output_factor(const GemvParams& p) {
  return Format::kHasGlobalScale ? *p.global_scale : 1;
}

// Writes four outputs of a row, from a column that is a multiple of four, as far as the row goes.
template <class T>
__device__ inline void store_four(const GemvParams& p, int row, int column, float4 sums, float factor) {
  const T values[4] = {T(sums.x * factor), T(sums.y * factor), T(sums.z * factor), T(sums.w * factor)};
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
