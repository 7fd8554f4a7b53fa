// Weights in their source layouts, before repacking. docs/formats.md describes them.
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

// Each format gives code(k, n), level(code), zero(group, n) and scale(group, n), such that
// weight = (level - zero) * scale.
template <class T, int Bits>
struct IntegerSource : SourceWeights {
  static constexpr int kBits = Bits, kPerWord = 32 / Bits;
  static constexpr int kBlock = 0;  // groups have no fixed size
  static constexpr bool kRowMajor = true;

  __device__ uint32_t field(const void* words, int64_t row, int64_t column) const {
    const uint32_t word = static_cast<const uint32_t*>(words)[row / kPerWord * n + column];
    return word >> row % kPerWord * Bits & ((1 << Bits) - 1);
  }
  __device__ uint32_t code(int64_t row, int64_t column) const { return field(codes, row, column); }
  __device__ static float level(uint32_t code) { return static_cast<int>(code); }
  __device__ uint32_t zero(int64_t g, int64_t column) const { return field(extra, g, column); }
  __device__ T stored_scale(int64_t g, int64_t column) const {
    return static_cast<const T*>(scales)[g * n + column];
  }
  __device__ float scale(int64_t g, int64_t column) const { return stored_scale(g, column); }
};

struct FP8Source : SourceWeights {
  static constexpr int kBits = 8, kPerWord = 4;
  static constexpr int kBlock = 0;  // a scale block is longer than any K tile of gemv_atomic
  static constexpr bool kRowMajor = false;

  __device__ uint32_t code(int64_t row, int64_t column) const {
    return static_cast<const uint8_t*>(codes)[column * k + row];
  }
  // Placed in an f16, a code's bits read as value / 2^8.
  __device__ static float level(uint32_t code) {
    return __half2float(__ushort_as_half((code & 0x80) << 8 | (code & 0x7f) << 7)) * 0x1p8f;
  }
  __device__ uint32_t zero(int64_t, int64_t) const { return 0; }
  __device__ float scale(int64_t g, int64_t column) const {
    return static_cast<const float*>(scales)[column / kFP8Block * ((k + kFP8Block - 1) / kFP8Block) + g];
  }
};

struct FP4Source : SourceWeights {
  static constexpr int kBits = 4, kPerWord = 8;
  static constexpr bool kRowMajor = false;

  __device__ uint32_t code(int64_t row, int64_t column) const {
    return static_cast<const uint8_t*>(codes)[(column * k + row) / 2] >> row % 2 * 4 & 15;
  }
  // Placed in an f32, a code's bits read as value / 2^126, the subnormal 0.5 included.
  __device__ static float level(uint32_t code) {
    return __uint_as_float((code & 8) << 28 | (code & 7) << 22) * 0x1p126f;
  }
  __device__ uint32_t zero(int64_t, int64_t) const { return 0; }
  __device__ uint32_t stored_scale(int64_t g, int64_t column, int block) const {
    return static_cast<const uint8_t*>(scales)[column * (k / block) + g];
  }
};

struct NVFP4Source : FP4Source {
  static constexpr int kBlock = 16;

  __device__ float block_scale(int64_t g, int64_t column) const {
    const uint32_t e4m3 = stored_scale(g, column, kBlock);
    return __uint_as_float((e4m3 & 0x80) << 24 | (e4m3 & 0x7f) << 20) * 0x1p120f;
  }
  __device__ float scale(int64_t g, int64_t column) const {
    return block_scale(g, column) * *static_cast<const float*>(extra);
  }
};

// Byte 0 is 2^-127, which is subnormal in f32.
__device__ inline float decode_e8m0(uint32_t byte) { return fmaxf(__uint_as_float(byte << 23), 0x1p-127f); }

struct MXFP4Source : FP4Source {
  static constexpr int kBlock = 32;

  __device__ float scale(int64_t g, int64_t column) const {
    return decode_e8m0(stored_scale(g, column, kBlock));
  }
};

// Dequantises to the [N,K] 16-bit weights of the dense variant.
template <class Source, class T>
__global__ void dequantise(const DequantiseParams p) {
  const Source w{p.from};
  for (int64_t i = grid_thread(); i < w.k * w.n; i += grid_threads()) {
    const int64_t row = i % w.k, column = i / w.k, g = row / w.group;
    static_cast<T*>(p.dense)[i] = T((w.level(w.code(row, column)) - w.zero(g, column)) * w.scale(g, column));
  }
}
