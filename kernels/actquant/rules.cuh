// The activation formats. docs/formats.md has their arithmetic, which these follow bit for bit.
//
// A rule is constructed from the amax of its kBlock values (0 for a whole row) and the static scale. It has:
//   stored        the scale, as the scales tensor holds it
//   scaled(x)     the value that Codes rounds
//   step()        what a code of 1 stands for
#pragma once

#include <cuda_fp8.h>

#include "../quantize/e2m1.cuh"
#include "../quantize/schemes.cuh"

// Each kind of Codes packs kPerWord values into a word, and gives the value of one back.
struct E4M3Codes {
  static constexpr int kPerWord = 4;
  static constexpr float kLargest = kLargestE4M3;

  __device__ static uint32_t encode(const float* x) {
    return __nv_fp8x4_e4m3(float4{x[0], x[1], x[2], x[3]}).__x;
  }
  __device__ static float decode(uint32_t word, int i) {
    return __half2float(__nv_cvt_fp8_to_halfraw(word >> 8 * i, __NV_E4M3));
  }
};

struct Int8Codes {
  static constexpr int kPerWord = 4;
  static constexpr float kLargest = 127;

  // Adding 1.5 * 2^23 rounds to an integer, and leaves its two's complement in the low byte.
  __device__ static uint32_t encode(const float* x) {
    const auto bits = [&](int i) {
      return __float_as_uint(fminf(fmaxf(x[i], -kLargest), kLargest) + 0x1.8p23f);
    };
    return __byte_perm(__byte_perm(bits(0), bits(1), 0x40), __byte_perm(bits(2), bits(3), 0x40), 0x5410);
  }
  __device__ static float decode(uint32_t word, int i) { return static_cast<int8_t>(word >> 8 * i); }
};

struct E2M1Nibbles {
  static constexpr int kPerWord = kCodesPerWord;

  __device__ static uint32_t encode(const float* x) { return TunedEncoder::encode(x, true); }
  // Placed in an f32, a code's bits read as value / 2^126.
  __device__ static float decode(uint32_t word, int i) {
    const uint32_t code = word >> 4 * i;
    return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126f;
  }
};

// Puts 16 codes in the order of packed integer and FP4 weights: see ../gemm8/decoders.cuh.
__device__ inline void interleave(uint32_t (&codes)[4]) {
  const uint32_t plain[] = {codes[0], codes[1], codes[2], codes[3]};
#pragma unroll
  for (int j = 0; j < 4; ++j) codes[j] = __byte_perm(plain[j / 2], plain[2 + j / 2], j % 2 ? 0x7362 : 0x5140);
}

// To a power of two: any mantissa bit carries into the exponent.
__device__ inline float rounded_up_if(bool rounds, float scale) {
  return rounds ? __int_as_float((__float_as_int(scale) + 0x7fffff) & 0x7f800000) : scale;
}

template <class CodesOf, int Block>
struct DynamicScale {
  using Codes = CodesOf;
  static constexpr int kBlock = Block;
  static constexpr bool kReadsAmax = true;

  const float stored, reciprocal = 1 / stored;

  __device__ DynamicScale(float amax, const float*, bool ue8m0 = false)
      : stored(rounded_up_if(ue8m0, fmaxf(amax / Codes::kLargest, 1e-12f))) {}

  // IEEE division's own fast path, with the reciprocal shared. The scale's floor keeps it in range.
  __device__ float scaled(float x) const {
    const float quotient = __fmul_rn(x, reciprocal);
    return fmaf(-fmaf(quotient, stored, -x), reciprocal, quotient);
  }
  __device__ float step() const { return stored; }
};

struct ActFP8Block : DynamicScale<E4M3Codes, kFP8Block> {
  using DynamicScale::DynamicScale;
};
struct ActFP8BlockUE8M0 : ActFP8Block {
  __device__ ActFP8BlockUE8M0(float amax, const float*) : ActFP8Block(amax, nullptr, true) {}
};
struct ActFP8Token : DynamicScale<E4M3Codes, 0> {
  using DynamicScale::DynamicScale;
};
struct ActInt8Token : DynamicScale<Int8Codes, 0> {
  using DynamicScale::DynamicScale;
};

struct ActFP8Tensor {
  using Codes = E4M3Codes;
  static constexpr int kBlock = 0;
  static constexpr bool kReadsAmax = false;

  const float stored;

  __device__ ActFP8Tensor(float, const float* global_scale) : stored(*global_scale) {}
  __device__ float scaled(float x) const { return x / stored; }
  __device__ float step() const { return stored; }
};

struct ActNVFP4 {
  using Codes = E2M1Nibbles;
  static constexpr int kBlock = 16;
  static constexpr bool kReadsAmax = true;

  const float global;
  const Scale block;
  const uint8_t stored = block.byte;
  const float multiplier = 1 / global / block.factor;

  __device__ ActNVFP4(float amax, const float* global_scale)
      : global(*global_scale), block(nearest_e4m3(fmaxf(amax / kLargestE2M1 / global, 0x1p-6f))) {}
  __device__ float scaled(float x) const { return __fmul_rn(x, multiplier); }
  __device__ float step() const { return block.factor * global; }
};

// An E8M0 scale that puts the amax in the codes' largest binade, which is 2^Binade.
template <class CodesOf, int Binade>
struct MXScale {
  using Codes = CodesOf;
  static constexpr int kBlock = 32;
  static constexpr bool kReadsAmax = true;

  const uint8_t stored;

  __device__ MXScale(float amax, const float*) : stored(max((__float_as_int(amax) >> 23) - Binade, 0)) {}
  __device__ float scaled(float x) const { return __fmul_rn(x, __int_as_float((254 - stored) << 23)); }
  __device__ float step() const { return fmaxf(__int_as_float(stored << 23), 0x1p-127f); }
};

struct ActMXFP4 : MXScale<E2M1Nibbles, 2> {
  using MXScale::MXScale;
};
struct ActMXFP8 : MXScale<E4M3Codes, 8> {
  using MXScale::MXScale;
};
