// The small float formats, from their definitions, and grid-wide reductions.
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

constexpr double kLargestE4M3 = 448;

__device__ inline double power_of_two(int exponent) { return __hiloint2double((1023 + exponent) << 20, 0); }

// Decodes a sign bit, ExponentBits of exponent and MantissaBits of mantissa.
template <int ExponentBits, int MantissaBits>
__device__ inline double minifloat(uint32_t code) {
  constexpr int kBias = (1 << (ExponentBits - 1)) - 1;
  const int exponent = code >> MantissaBits & ((1 << ExponentBits) - 1),
            mantissa = code & ((1 << MantissaBits) - 1);
  const int significand = exponent == 0 ? mantissa : mantissa + (1 << MantissaBits);
  const double magnitude = significand * power_of_two(max(exponent, 1) - kBias - MantissaBits);
  return code >> (ExponentBits + MantissaBits) & 1 ? -magnitude : magnitude;
}

__device__ inline double e2m1_value(uint32_t code) { return minifloat<2, 1>(code); }
__device__ inline double e4m3_value(uint32_t code) { return minifloat<4, 3>(code); }

// The exponent of a magnitude's E4M3 binade. Subnormals have the lowest binade's spacing.
__device__ inline int e4m3_exponent(double magnitude) { return ilogb(fmax(magnitude, 0x1p-6)); }

// The nearest E4M3 value, with ties to even.
__device__ inline double round_e4m3(double x) {
  const double magnitude = fmin(fabs(x), kLargestE4M3);
  const int spacing = e4m3_exponent(magnitude) - 3;
  return copysign(rint(magnitude * power_of_two(-spacing)) * power_of_two(spacing), x);
}

__device__ inline uint8_t e4m3_code(double magnitude) {
  const int exponent = e4m3_exponent(magnitude);
  return (exponent + 6) * 8 + static_cast<int>(magnitude * power_of_two(3 - exponent));
}

__device__ inline double round_bf16(double x) { return float(bf16(static_cast<float>(x))); }

// Every thread of a warp must call these.
__device__ inline double warp_sum(double own) {
  for (int lanes = 16; lanes > 0; lanes /= 2) own += __shfl_xor_sync(~0u, own, lanes);
  return own;
}

__device__ inline double warp_max(double own) {
  for (int lanes = 16; lanes > 0; lanes /= 2) own = fmax(own, __shfl_xor_sync(~0u, own, lanes));
  return own;
}

__device__ inline void add_to(double* total, double own) {
  const double sum = warp_sum(own);
  if (threadIdx.x % 32 == 0 && sum != 0) atomicAdd(total, sum);
}

// Non-negative doubles order as integers do.
__device__ inline void raise_to(double* most, double own) {
  const double largest = warp_max(own);
  if (threadIdx.x % 32 == 0) atomicMax(reinterpret_cast<long long*>(most), __double_as_longlong(largest));
}
