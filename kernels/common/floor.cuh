// The floors: kernels that move bytes and compute nothing.
#pragma once

#include "stream.cuh"

// The compiler drops loads that nothing uses, so readers store here on a value that hardly ever comes.
__device__ uint32_t read_sink;

template <int Vectors>
__device__ inline void read_vectors(const uint4* input, int64_t count) {
  uint32_t folded = 0;
  for_block_vectors<Vectors>(input, count, [&](int64_t, uint4 v) { folded += v.x ^ v.y ^ v.z ^ v.w; });
  if (folded == 0x9e3779b9) read_sink = folded;
}

#define FLOOR_KERNELS(vectors)                                                                            \
  KERNEL floor_read_##vectors(const uint4* input, int64_t count) { read_vectors<vectors>(input, count); } \
  KERNEL floor_copy_##vectors(const uint4* input, uint4* output, int64_t count) {                         \
    for_block_vectors<vectors>(input, count, [=](int64_t i, uint4 v) { output[i] = v; });                 \
  }

FLOOR_KERNELS(1)
FLOOR_KERNELS(2)
FLOOR_KERNELS(4)
FLOOR_KERNELS(8)
