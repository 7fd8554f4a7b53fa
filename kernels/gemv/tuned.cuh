// What the two tuned kernels share. In both, a block owns a few tiles over all of K, so no sum leaves it.
// It adds its warps' totals in a fixed order, so every run gives the same bits.
#pragma once

#include "../common/totals.cuh"
#include "unit.cuh"

constexpr int kStepBytes = kStep * 2;  // of one row of activations

#if __CUDA_ARCH__ == 900
constexpr bool kOnHopper = true;
#else
constexpr bool kOnHopper = false;
#endif

// The same value, from a shuffle. The compiler can then neither put off working it out, nor work it out
// afresh in every turn of a loop.
__device__ inline uint32_t pinned(uint32_t value) { return __shfl_xor_sync(~0u, value, 0); }

struct TunedProblem {
  const uint8_t *a, *packed;
  const float* global_scale;
  void* output;
  int batch, n, steps, tiles;
  uint32_t row_bytes;  // of a, in whole half steps
  Slabs slabs;

  // How far the second half of a step's activations is from the first. Where the row ends between them,
  // the first half serves twice, and meets weights of zero.
  __device__ uint32_t second_half(int step) const {
    return step < row_bytes / kStepBytes ? kStepBytes / 2 : 0;
  }

  template <class Format>
  __device__ float factor() const {
    return Format::kHasGlobalScale ? *global_scale : 1;
  }
};
