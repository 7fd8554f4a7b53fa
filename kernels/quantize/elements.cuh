// Widens loaded vectors to f32, and finds their largest magnitude.
#pragma once

#include <type_traits>

#include "../common/module.cuh"

template <class T>
constexpr int kPerVector = sizeof(uint4) / sizeof(T);

template <class T>
__device__ inline void widen(uint4 vector, float* values) {
  const uint32_t words[] = {vector.x, vector.y, vector.z, vector.w};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if constexpr (std::is_same_v<T, f32>) {
      values[i] = __uint_as_float(words[i]);
    } else if constexpr (std::is_same_v<T, bf16>) {
      values[2 * i] = __uint_as_float(words[i] << 16);
      values[2 * i + 1] = __uint_as_float(words[i] & 0xffff0000);
    } else {
      values[2 * i] = __low2float(bit_cast<__half2>(words[i]));
      values[2 * i + 1] = __high2float(bit_cast<__half2>(words[i]));
    }
  }
}

template <int Count>
__device__ inline float largest_magnitude(const float (&values)[Count]) {
  float largest = fabsf(values[0]);
#pragma unroll
  for (int i = 1; i < Count; ++i) largest = fmaxf(largest, fabsf(values[i]));
  return largest;
}

// The largest value in each group of Lanes neighbouring threads.
template <int Lanes>
__device__ inline float largest_among(float value) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2) {
    value = fmaxf(value, __shfl_xor_sync(~0u, value, distance));
  }
  return value;
}

// The largest of the CTA's magnitudes, in every thread. A kernel may call it once.
__device__ inline float largest_in_cta(float magnitude) {
  __shared__ float of_warps[kWarpLanes];
  const uint32_t lane = threadIdx.x % kWarpLanes;
  magnitude = largest_among<kWarpLanes>(magnitude);
  if (lane == 0) of_warps[threadIdx.x / kWarpLanes] = magnitude;
  __syncthreads();
  return largest_among<kWarpLanes>(lane < blockDim.x / kWarpLanes ? of_warps[lane] : 0);
}
