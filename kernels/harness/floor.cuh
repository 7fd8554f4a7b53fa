// The floors, or measured memory bounds: kernels that move bytes and compute nothing.
#pragma once

#include "../common/stream.cuh"
#include "params.cuh"

// Keeps the loads from being dead code: their checksum is stored here if it equals an unlikely value.
__device__ uint32_t read_sink;

// In both kernels, a thread loads Vectors 16-byte vectors.
template <int Vectors>
__global__ void floor_read(const FloorReadParams p) {
  uint32_t folded = 0;
  for_block_vectors<Vectors>(p.input, p.vectors, [&](int64_t, uint4 v) { folded += v.x ^ v.y ^ v.z ^ v.w; });
  if (folded == 0x9e3779b9) read_sink = folded;
}

template <int Vectors>
__global__ void floor_copy(const FloorCopyParams p) {
  uint4* output = static_cast<uint4*>(p.output);
  for_block_vectors<Vectors>(p.input, p.vectors, [=](int64_t i, uint4 v) { output[i] = v; });
}
