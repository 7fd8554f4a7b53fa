// The pass that finds the tensor's largest magnitude.
#pragma once

#include "../common/overlap.cuh"
#include "../common/stream.cuh"
#include "elements.cuh"
#include "params.cuh"

__global__ void clear_amax(const ClearAmaxParams p) {
  allow_next_kernel();
  *p.amax = 0;
}

// Raises amax to the largest magnitude that the block's threads hold, with one atomic.
// Floats without a sign are ordered as their bits are.
__device__ inline void raise_amax(float* amax, float magnitude) {
  __shared__ float of_warp[32];
  magnitude = largest_among<32>(magnitude);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = magnitude;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  magnitude = largest_among<32>(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
  if (threadIdx.x == 0) atomicMax(reinterpret_cast<int*>(amax), __float_as_int(magnitude));
}

// Infinities are left out, as one would make the global scale infinite and spoil every block. They saturate.
// Whole blocks leave no element outside a vector.
template <class T>
__global__ void find_amax(const FindAmaxParams p) {
  allow_next_kernel();
  float largest = 0;
  for_block_vectors<kAmaxThreadVectors>(p.input, p.vectors, [&](int64_t, uint4 vector) {
    float values[kPerVector<T>];
    widen<T>(vector, values);
#pragma unroll
    for (float& x : values) x = fmaf(x, 0, x);  // NaN for an infinity, and fmaxf ignores NaN
    largest = fmaxf(largest, largest_magnitude(values));
  });
  wait_for_previous_kernel();
  raise_amax(p.amax, largest);
}
