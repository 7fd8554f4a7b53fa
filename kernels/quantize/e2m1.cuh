// Three ways to find the 4-bit codes of 0, 0.5, 1, 1.5, 2, 3, 4, 6, from plain to fast:
//
//   code_by_thresholds  counts the midpoints below a value
//   HeaderEncoder       cuda_fp4.h: one instruction on Blackwell, and f64 emulation before it
//   TunedEncoder        no comparisons: a magic-number addition rounds
//
// All round ties to the even code, saturate at 6 and give 7 for NaN.
#pragma once

#include <cuda_fp4.h>

#include "../common/module.cuh"

constexpr int kCodesPerWord = 8;

__device__ inline uint8_t code_by_thresholds(float x) {
  if (isnan(x)) return 7;
  const float a = fabsf(x);
  const int passed =
      (a > 0.25f) + (a >= 0.75f) + (a > 1.25f) + (a >= 1.75f) + (a > 2.5f) + (a >= 3.5f) + (a > 5);
  return passed | signbit(x) << 3;
}

// An encoder packs kCodesPerWord values, the first into the lowest nibble.
struct HeaderEncoder {
  __device__ static uint32_t encode(const float* x, bool /*may_be_nan*/) {
    uint32_t word = 0;
#pragma unroll
    for (int i = 0; i < kCodesPerWord; i += 2) {
      word |= uint32_t{__nv_cvt_float2_to_fp4x2({x[i], x[i + 1]}, __NV_E2M1, cudaRoundNearest)} << 4 * i;
    }
    return word;
  }
};

#if __CUDA_ARCH__ >= 1000
struct TunedEncoder : HeaderEncoder {};
#else
// Plotted against magnitude, the codes lie on three lines, and always on the lowest of them:
//
//   magnitude  0  0.5  1  1.5  2  3  4  6
//   code       0  1    2  3    4  5  6  7
//   2a         0  1    2  3    4
//   a + 2                      4  5  6
//   a/2 + 4                          6  7
//
// Floats from 2^23 up are whole numbers, so adding 2^23 rounds each line, ties to even, and leaves
// the code in the lowest bits.
struct TunedEncoder {
  __device__ static uint32_t encode(const float* x, bool may_be_nan) {
    constexpr float kLift = 1 << 23;
    uint32_t magnitudes = 0, signs = 0;
#pragma unroll
    for (int i = kCodesPerWord - 1; i >= 0; --i) {
      const float a = fminf(fabsf(x[i]), 6);
      const uint32_t lifted =
          __vimin3_u32(__float_as_uint(fmaf(a, 2, kLift)), __float_as_uint(a + (kLift + 2)),
                       __float_as_uint(fmaf(a, 0.5f, kLift + 4)));
      magnitudes = magnitudes * 16 + lifted;
      // fminf makes a NaN of either sign +6.
      signs = __funnelshift_l(__float_as_uint(may_be_nan ? fminf(x[i], 6) : x[i]), signs, 4);
    }
    // Subtract the bits of kLift, which were accumulated with every code.
    return (magnitudes - __float_as_uint(kLift) * 0x11111111) | (signs & 0x88888888);
  }
};
#endif
