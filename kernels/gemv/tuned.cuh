// Helpers of the tuned kernels. All of them reduce in a fixed order, so their outputs are deterministic.
#pragma once

#include "../common/accumulators.cuh"
#include "../common/epilogue.cuh"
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
