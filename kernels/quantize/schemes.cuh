// How each recipe turns a block's largest magnitude into its scale, and scales the block's elements.
// Divisions match IEEE division, in the recipe's order: a plain reciprocal would change some bytes.
//
// A scheme is a template on the tensor's dtype, in which compressed-tensors does part of its arithmetic. It
// is constructed from the address of the tensor's amax, which only NVFP4 reads. It provides:
//   save(global_scale)      writes that output, if there is one
//   scale(largest)          returns a block's Scale
//   apply(values, factor)   scales the values, so that rounding to nearest even E2M1 gives their codes
#pragma once

#include <type_traits>

#include "../common/module.cuh"

constexpr float kLargestE4M3 = 448, kLargestE2M1 = 6;

struct Scale {
  uint8_t byte;
  float factor;
};

// Makes -0 into +0, for a recipe whose sign bit is x < 0.
__device__ inline float unsigned_zero(float x) { return __fadd_rn(x, 0); }

struct Multiplying {
  template <int Count>
  __device__ static void apply(float (&values)[Count], float multiplier) {
#pragma unroll
    for (float& x : values) x = __fmul_rn(x, multiplier);
  }
};

// Divides by multiplying with the block's reciprocal, held as high + low in two floats. The result lies on
// the same side of every E2M1 tie as the IEEE quotient, unless the divisor's significand is all ones. That
// case, and a divisor so far from 1 that `low` could underflow, use real division.
struct Dividing {
  template <int Count>
  __device__ static void apply(float (&values)[Count], float divisor) {
    const bool all_ones = ~__float_as_uint(divisor) << 9 == 0;
    if (Count == 1 || all_ones || divisor < 0x1p-60f || divisor > 0x1p60f) {
#pragma unroll
      for (float& x : values) x = unsigned_zero(x) / divisor;
      return;
    }
    const float high = 1 / divisor, low = __fmul_rn(fmaf(-divisor, high, 1), high);
    // Adding 0 inside the FMA clears the sign of -0, and keeps that of a product that underflows.
#pragma unroll
    for (float& x : values) x = fmaf(x, high, fmaf(x, low, 0));
  }
};

// ---- NVFP4 ----

// A magnitude rounded to E4M3: the byte, and its value.
__device__ inline Scale nearest_e4m3(float magnitude) {
  constexpr uint32_t kDropped = 20, kRebias = (127 - 7) << 3;
  const uint32_t wanted = __float_as_uint(fminf(magnitude, kLargestE4M3));
  const uint32_t rounded = (wanted + (1 << (kDropped - 1)) - 1 + (wanted >> kDropped & 1)) >> kDropped;
  return {static_cast<uint8_t>(rounded - kRebias), __uint_as_float(rounded << kDropped)};
}

// nearest_e4m3 for a magnitude that may be subnormal in E4M3. At 2^14, f32's ulp is the subnormals' spacing.
__device__ inline Scale nearest_e4m3_or_subnormal(float magnitude) {
  if (magnitude >= 0x1p-6f) return nearest_e4m3(magnitude);
  const float lifted = __fadd_rn(magnitude, 0x1p14f);
  return {static_cast<uint8_t>(__float_as_uint(lifted)), lifted - 0x1p14f};
}

struct GlobalScale {
  static constexpr int kBlock = 16;
  static constexpr bool kReadsAmax = true;

  float global;

  __device__ void save(float* global_scale) const { *global_scale = global; }

  __device__ static float ratio_to_largest(float amax) {
    const float ratio = amax / (kLargestE4M3 * kLargestE2M1);
    return ratio == 0 ? 1 : ratio;
  }
};

template <class T>
struct TorchaoNVFP4Scheme : GlobalScale, Multiplying {
  float inverse;

  __device__ explicit TorchaoNVFP4Scheme(const float* amax)
      : GlobalScale{ratio_to_largest(*amax)}, inverse(1 / global) {}

  __device__ Scale scale(float largest) const {
    const Scale s = nearest_e4m3(fmaxf(largest / kLargestE2M1 / global, 0x1p-6f));
    return {s.byte, inverse / s.factor};
  }
};

// Its global scale divides, and is computed in T. The library replaces an overflow with 1.
template <class T>
struct CompressedTensorsNVFP4Scheme : GlobalScale, Dividing {
  __device__ static float in_dtype(float x) { return T(x); }
  __device__ static float finite_or_one(float x) { return isinf(x) ? 1 : x; }

  __device__ explicit CompressedTensorsNVFP4Scheme(const float* amax)
      : GlobalScale{finite_or_one(in_dtype(in_dtype(1 / *amax) * (kLargestE4M3 * kLargestE2M1)))} {}

  __device__ Scale scale(float largest) const {
    Scale s = nearest_e4m3_or_subnormal(__fmul_rn(global, in_dtype(largest / kLargestE2M1)));
    if (s.byte == 0) s = nearest_e4m3(0.125f);
    return {s.byte, s.factor / global};
  }
};

template <class T>
struct ModelOptNVFP4Scheme : GlobalScale, Dividing {
  __device__ explicit ModelOptNVFP4Scheme(const float* amax) : GlobalScale{ratio_to_largest(*amax)} {}

  __device__ Scale scale(float largest) const {
    const Scale s =
        nearest_e4m3_or_subnormal(largest == 0 ? 1 : fmaxf(largest / (kLargestE2M1 * global), 0x1p-9f));
    return {s.byte, __fmul_rn(s.factor, global)};
  }
};

// ---- MXFP4 ----

struct PowerOfTwoScale {
  static constexpr int kBlock = 32;
  static constexpr bool kReadsAmax = false;

  __device__ explicit PowerOfTwoScale(const float* /*amax*/) {}
  __device__ void save(float* /*global_scale*/) const {}

  // The scale 2^(e - 2), for the f32 exponent e in these bits, since E2M1's largest binade is 2^2.
  __device__ static Scale quarter_of(uint32_t bits) {
    const int byte = max(static_cast<int>(bits >> 23) - 2, 0);
    return {static_cast<uint8_t>(byte), __int_as_float((254 - byte) << 23)};
  }
};

template <class T>
struct TorchaoMXFP4Scheme : PowerOfTwoScale, Multiplying {
  using PowerOfTwoScale::PowerOfTwoScale;

  __device__ Scale scale(float largest) const { return quarter_of(__float_as_uint(largest)); }
};

template <class T>
struct CompressedTensorsMXFP4Scheme : PowerOfTwoScale {
  using PowerOfTwoScale::PowerOfTwoScale;

  static constexpr bool kIsF16 = std::is_same_v<T, f16>;

  // Adding 0.25 to the significand rounds the exponent up from 1.75.
  __device__ Scale scale(float largest) const {
    // A subnormal f16 carries into the smallest normal or rounds to 0, which the library replaces with 1.
    if (kIsF16 && largest < 0x1p-14f) largest = largest >= 0x1.8p-15f ? 0x1p-14f : 4;
    return quarter_of(__float_as_uint(largest) + (1 << 21));
  }

  template <int Count>
  __device__ static void apply(float (&values)[Count], float multiplier) {
#pragma unroll
    for (float& x : values) {
      x = __fmul_rn(unsigned_zero(x), multiplier);
      if (kIsF16 && fabsf(x) <= 0x1p-25f) x = 0;  // an f16 quotient that underflows loses its sign
    }
  }
};

template <class T>
struct ModelOptMXFP4Scheme : PowerOfTwoScale {
  using PowerOfTwoScale::PowerOfTwoScale;

  // largest / 6, rounded up to a power of two. The factor of 4 keeps it normal wherever that matters.
  __device__ Scale scale(float largest) const {
    return quarter_of(__float_as_uint(__fmul_rn(largest / kLargestE2M1, 4)) + 0x7fffff);
  }

  // Both zeros become -0. Each magnitude then moves to the odd f32 at or just below it, so that ties round
  // toward zero, and no other value crosses a tie.
  template <int Count>
  __device__ static void apply(float (&values)[Count], float multiplier) {
#pragma unroll
    for (float& x : values) {
      const float scaled = __fmul_rn(__fadd_rd(x, -0.0f), multiplier);
      x = __uint_as_float(__float_as_uint(__fmul_rz(scaled, 1 - 0x1p-24f)) | 1);
    }
  }
};

template <class T>
struct E2M1Scheme {
  static constexpr int kBlock = 0;
};
