// The access pattern of streaming kernels, which read memory once.
#pragma once

#include "module.cuh"

// Calls use(index, vector) on the CTA's Vectors * blockDim.x consecutive 16-byte vectors. The loads are
// coalesced, and all are in flight before the first use.
template <int Vectors, class Use>
__device__ inline void for_block_vectors(const void* input, int64_t count, Use use) {
  const int64_t first = int64_t{blockIdx.x} * blockDim.x * Vectors + threadIdx.x;
  uint4 loaded[Vectors];
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t index = first + v * blockDim.x;
    if (index < count) loaded[v] = static_cast<const uint4*>(input)[index];
  }
#pragma unroll
  for (int v = 0; v < Vectors; ++v) {
    const int64_t index = first + v * blockDim.x;
    if (index < count) use(index, loaded[v]);
  }
}
