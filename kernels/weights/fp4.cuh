// NVFP4 and MXFP4 decoders for the tuned kernels. tile_mma.cuh describes a Format.
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

constexpr uint32_t kEachByte = 0x01010101;

// Decodes E2M1 by moving its sign to T's sign, and its other three bits to T's two lowest exponent bits and
// top mantissa bit. That reads as value / 2^14 in f16 and value / 2^126 in bf16, with 0.5 as a subnormal. A
// half word's four codes are stored so that one is already in position, and another needs a single shift.
template <class T>
struct E2M1Codes {
  using Element = T;
  static constexpr int kLowest = std::is_same_v<T, f16> ? 9 : 6;

  __device__ static constexpr int sign_at(int place) {
    return place == 0 ? 15 : place == 1 ? 12 : 16 - place;
  }
  __device__ static constexpr int magnitude_at(int place) {
    return place < 3 ? (kLowest + 6 - 3 * place) % 9 + 3 : 0;
  }

  __device__ static uint32_t place(uint32_t code, int place) {
    return code >> 3 << sign_at(place) | (code & 7) << magnitude_at(place);
  }

  __device__ static uint32_t times(uint32_t word, int place, T factor) {
    constexpr uint32_t kMagnitudes = (7 << kLowest) * 0x10001, kSigns = 0x80008000;
    const int magnitude_shift = kLowest - magnitude_at(place), sign_shift = 15 - sign_at(place);
    uint32_t tiny = (shifted(word, magnitude_shift) & kMagnitudes) | (word << sign_shift & kSigns);
    // One IMAD does two left shifts. Its other partial products stay clear of the masks.
    if (magnitude_shift > sign_shift)
      tiny = (word & E2M1Codes::place(15, place) * 0x10001) * ((1 << magnitude_shift) + (1 << sign_shift)) &
             (kMagnitudes | kSigns);
    return bit_cast<uint32_t>(bit_cast<Pair<T>>(tiny) * Pair<T>{factor, factor});
  }

  // A run's two scale bytes, zero-extended. A field takes its half of the factors that they make, which
  // HMUL2 broadcasts at no cost.
  __device__ static uint32_t bytes_of(uint2 scales, int run) {
    return __byte_perm(run < 2 ? scales.x : scales.y, 0, run % 2 ? 0x4342 : 0x4140);
  }
  __device__ static T factor_of(uint32_t factors, Field<4> field) {
    return field.lower ? bit_cast<Pair<T>>(factors).y : bit_cast<Pair<T>>(factors).x;
  }
};

// code * E4M3 scale is exact in 16 bits, so the scale is folded into the weights before the MMA. Scales are
// stored as 128 * |scale| in normalised E5M3, which a shift widens to 16 bits.
template <class T>
struct NVFP4 : E2M1Codes<T> {
  using Source = NVFP4Source;
  static constexpr int kScalesPerKTile = 1;
  static constexpr bool kHasGlobalScale = true, kPairsRuns = false;
  static constexpr Scaling kScaling = Scaling::kExact;
  static constexpr float kScaledFactor = 128;
  static constexpr bool kScalesAlwaysFit = true;

  // Entry 2 * row + quad_lane / 2 has, for each run, a byte for column `row` and one for `row` + 8.
  struct TileScales {
    uint2 scales[16];
  };
  static_assert(sizeof(TileScales) == kNVFP4ScaleBytes, "the planners use this size");

  // E5M3 has no sign or zero, so a negative or zero scale is folded into the codes.
  __device__ static uint32_t code(const Source& w, int64_t row, int64_t column) {
    const float scale = w.block_scale(row / Source::kBlock, column);
    return scale == 0 ? 0 : w.code(row, column) ^ (scale < 0 ? 8 : 0);
  }

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& w, GroupOf group,
                                      int64_t upper, int64_t lower) {
    const auto both = [&](int g) {
      const auto e5m3 = [&](int64_t column) {
        return __half_as_ushort(f16(fabsf(w.block_scale(group(g), column)) * 128)) >> 7;
      };
      return static_cast<uint32_t>(e5m3(upper) | e5m3(lower) << 8);
    };
#pragma unroll 1
    for (int g = 0; g < 2; ++g)
      stored.scales[2 * row + g] = {both(g) | both(g + 2) << 16, both(g + 4) | both(g + 6) << 16};
  }

  NVFP4() = default;
  __device__ NVFP4(const TileScales& stored, uint32_t lane) : scales(stored.scales[lane / 2]) {}

  // Returns weight / 128.
  __device__ uint32_t weights(uint32_t word, Field<4> field) const {
    const uint32_t bytes = this->bytes_of(scales, field.run);
    const uint32_t factors = std::is_same_v<T, f16> ? bytes << 7 : (bytes << 4) + 0x70007000;
    return this->times(word, field.place(), this->factor_of(factors, field));
  }

  __device__ float scale(int, int) const { return kScaledFactor; }
  __device__ uint32_t scaled_weights(uint32_t word, Field<4> field) const { return weights(word, field); }

  uint2 scales;
};

// E8M0 scales reach far outside f16's range, so only those that pass scales_fit() are folded into the
// weights. Others multiply the f32 accumulators once a block.
template <class T>
struct MXFP4 : E2M1Codes<T> {
  using Source = MXFP4Source;
  static constexpr int kScalesPerKTile = 4;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = false;
  static constexpr Scaling kScaling = Scaling::kExact;
  static constexpr float kScaledFactor = 1;
  static constexpr bool kScalesAlwaysFit = false, kIsF16 = std::is_same_v<T, f16>;

  // Entry `row` has, for each block, a byte for column `row` and one for `row` + 8.
  struct TileScales {
    uint2 scales[8];
  };
  static_assert(sizeof(TileScales) == kMXFP4ScaleBytes, "the planners use this size");

  __device__ static uint32_t code(const Source& w, int64_t row, int64_t column) {
    return w.code(row, column);
  }

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& w, GroupOf group,
                                      int64_t upper, int64_t lower) {
    const auto both = [&](int g) {
      return w.stored_scale(group(g), upper, Source::kBlock) | w.stored_scale(group(g), lower, Source::kBlock)
                                                                   << 8;
    };
    stored.scales[row] = {both(0) | both(1) << 16, both(2) | both(3) << 16};
  }

  MXFP4() = default;
  __device__ MXFP4(const TileScales& stored, uint32_t lane) : scales(stored.scales[lane / 4]) {}

  __device__ uint32_t weights(uint32_t word, Field<4> field) const {
    return this->times(word, field.place(), bit_cast<T, uint16_t>(kIsF16 ? 0x7400 : 0x7e80));  // 2^14, 2^126
  }

  __device__ float scale(int group, int lower) const {
    return decode_e8m0(__byte_perm(group < 2 ? scales.x : scales.y, 0, 0x4440 + group % 2 * 2 + lower));
  }

  // A scale can be folded if it is at most 2, so that scale * 2^14 or 2^126 is finite in T. In f16 it must
  // also be at least 2^-23, or else byte 0, which marks a block of zeros and is far too small to show in an
  // f16 output.
  __device__ bool scales_fit() const {
    // A sum's top bit compares its byte. Only a byte that does not fit carries into the next.
    const auto misfits = [](uint32_t four) {
      const uint32_t positive = four + 127 * kEachByte, large_enough = four + (128 - (127 - 23)) * kEachByte;
      return (four & ~positive) | (kIsF16 ? positive & ~large_enough : 0);
    };
    return ((misfits(scales.x) | misfits(scales.y)) & 0x80 * kEachByte) == 0;
  }

  // Makes scaled_weights() return zeros.
  __device__ void clear_scales() { scales.x = scales.y = kIsF16 ? 0 : 0 - 126 * kEachByte; }

  __device__ uint32_t scaled_weights(uint32_t word, Field<4> field) const {
    // The factors are scale * 2^14 in f16, or scale * 2^126 in bf16, which shares scales_fit()'s sums.
    constexpr uint32_t kF16Bias = uint16_t(15 + 14 - 127) * 0x10001u;
    const uint2 positive{scales.x + 127 * kEachByte, scales.y + 127 * kEachByte};
    const uint32_t factors = kIsF16 ? __viaddmax_s16x2(this->bytes_of(scales, field.run), kF16Bias, 0) << 10
                                    : (this->bytes_of(positive, field.run) - 0x10001) << 7;
    return this->times(word, field.place(), this->factor_of(factors, field));
  }

  uint2 scales;
};
