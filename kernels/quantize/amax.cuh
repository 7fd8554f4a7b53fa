// The reduction that finds the tensor's largest magnitude, amax.
#pragma once

#include "../common/pdl.cuh"
#include "../common/stream.cuh"
#include "elements.cuh"
#include "params.cuh"

__global__ void clear_amax(const ClearAmaxParams p) {
  pdl_launch_dependents();
  *p.amax = 0;
}

// Reduces the CTA's magnitudes, and updates amax with one atomic. Non-negative floats order as integers do.
__device__ inline void raise_amax(float* amax, float magnitude) {
  __shared__ float of_warp[32];
  magnitude = largest_among<32>(magnitude);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = magnitude;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  magnitude = largest_among<32>(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0);
  if (threadIdx.x == 0) atomicMax(reinterpret_cast<int*>(amax), __float_as_int(magnitude));
}

// Infinities are skipped, and saturate later: one would make the global scale infinite and spoil every block.
// The tensor is whole scale blocks, so it is whole vectors too.
template <class T>
__global__ void find_amax(const FindAmaxParams p) {
  pdl_launch_dependents();
  float largest = 0;
  for_block_vectors<kAmaxThreadVectors>(p.input, p.vectors, [&](int64_t, uint4 vector) {
    float values[kPerVector<T>];
    widen<T>(vector, values);
#pragma unroll
    for (float& x : values) x = fmaf(x, 0, x);  // NaN for an infinity, and fmaxf ignores NaN
    largest = fmaxf(largest, largest_magnitude(values));
  });
  pdl_wait();
  raise_amax(p.amax, largest);
}
