// The integer decoder for the tuned kernels. tile_mma.cuh describes a Format.
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

// (bits & mask) | set in one lop3. With two immediates the compiler would emit two instructions.
__device__ inline uint32_t mask_and_set(uint32_t bits, uint32_t mask, uint32_t set) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(set));
  return bits;
}

template <int Bits>
using Unsigned = std::conditional_t<
    Bits <= 8, uint8_t,
    std::conditional_t<Bits <= 16, uint16_t, std::conditional_t<Bits <= 32, uint32_t, uint64_t>>>;

// Groups is the number of quantisation groups in a K tile: 4, 2, or 1 for group sizes of 128 or more.
template <class T, int Bits, int Groups>
struct Integer {
  using Element = T;
  using Source = IntegerSource<T, Bits>;
  static constexpr int kScalesPerKTile = Groups;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = Groups < 4;
  static constexpr Scaling kScaling = Scaling::kRounded;
  static constexpr float kScaledFactor = 1;
  static constexpr bool kScalesAlwaysFit = true;

  struct alignas(4 * Groups) Scales {
    uint32_t pairs[Groups];
  };
  static constexpr int kZeroPairBits = Bits == 8 ? 16 : 8;
  using Zeros = Unsigned<Groups * kZeroPairBits>;

  // Each entry serves columns `row` and `row` + 8.
  struct TileScales {
    Scales scales[8];
    Zeros zeros[8];
  };
  static_assert(sizeof(TileScales) == Groups * (Bits == 8 ? kInt8GroupBytes : kSubByteGroupBytes),
                "the planners use this size");

  __device__ static uint32_t code(const Source& w, int64_t row, int64_t column) {
    return w.code(row, column);
  }
  __device__ static uint32_t place(uint32_t code, int place) { return code << place * Bits; }

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& w, GroupOf group,
                                      int64_t upper, int64_t lower) {
    uint64_t zeros = 0;
#pragma unroll 1
    for (int g = 0; g < Groups; ++g) {
      const int64_t own = group(g);
      stored.scales[row].pairs[g] =
          bit_cast<uint32_t>(Pair<T>{w.stored_scale(own, upper), w.stored_scale(own, lower)});
      zeros |= uint64_t{w.zero(own, upper) | w.zero(own, lower) << Bits} << g * kZeroPairBits;
    }
    stored.zeros[row] = zeros;
  }

  Integer() = default;
  __device__ Integer(const TileScales& stored, uint32_t lane)
      : scales_(stored.scales[lane / 4]), zeros_(stored.zeros[lane / 4]) {}

  // Zero points are unpacked like the codes, so the power of two that offset() adds cancels exactly.
  __device__ uint32_t weights(uint32_t word, Field<Bits> field) const {
    const uint32_t zero_word =
        __byte_perm(zeros_ >> field.run * Groups / kRunsPerKTile * kZeroPairBits, 0, 0x1010);
    const int position = field.place() * Bits, zero_position = field.lower * Bits;
    if constexpr (Bits > kMantissaBits) {
      // Eight bits do not fit bf16's mantissa. The top bit is decoded separately: it turns 128 into 256.
      const uint32_t q = word >> position, z = zero_word >> zero_position;
      return bit_cast<uint32_t>((offset(q, 0x7f, 0) - offset(z, 0x7f, 0)) +
                                (offset(q, 0x80, 0) - offset(z, 0x80, 0)));
    } else {
      const int in_window = position % kWindow;
      const uint32_t q = word >> (position - in_window), z = shifted(zero_word, in_window - zero_position);
      if constexpr (kUsesSubnormals) {
        const auto factor = bit_cast<Pair<T>>(0x7f007f00u);  // 2^127
        if (in_window + Bits == kWindow)
          return bit_cast<uint32_t>(__hfma2(top_field(q), factor, -(top_field(z) * factor)));
      }
      constexpr uint32_t kMask = (1 << Bits) - 1;
      return bit_cast<uint32_t>(offset(q, kMask, in_window) - offset(z, kMask, in_window));
    }
  }

  __device__ float scale(int group, int lower) const {
    const auto pair = scales_of(group);
    return lower ? pair.y : pair.x;
  }

  __device__ uint32_t scaled_weights(uint32_t word, Field<Bits> field) const {
    const auto both = scales_of(field.run * Groups / kRunsPerKTile);
    const T own = field.lower ? both.y : both.x;
    return bit_cast<uint32_t>(bit_cast<Pair<T>>(weights(word, field)) * Pair<T>{own, own});
  }

 private:
  static constexpr int kMantissaBits = std::is_same_v<T, f16> ? 10 : 7;
  static constexpr int kExponentBias = std::is_same_v<T, f16> ? 15 : 127;

  // The bits whose fields share a shift. Each position in them needs its own copy of a zero point.
  static constexpr int kWindow = kOnHopper && (Bits == 4 || Groups == 1) ? 8
                                 : 2 * Bits <= kMantissaBits             ? 2 * Bits
                                                                         : Bits;

  // A byte's top field reaches past bf16's mantissa. But subnormals continue evenly into the first exponent,
  // so masked alone it reads as code * 2^(-125 - Bits). An FMA scales that to code, or at 4 bits to code / 4.
  static constexpr bool kUsesSubnormals = Bits < 8 && kWindow > kMantissaBits;

  // The lower column has the top field. A scale that its factor would overflow is refused when it is read.
  __device__ Pair<T> scales_of(int group) const {
    const auto stored = bit_cast<Pair<T>>(scales_.pairs[group]);
    return kUsesSubnormals && Bits == 4 ? stored * bit_cast<Pair<T>>(0x40803f80u) : stored;  // 1 and 4
  }

  __device__ static Pair<T> top_field(uint32_t word) {
    return bit_cast<Pair<T>>(word & (0x100 - (0x100 >> Bits)) * 0x10001);
  }

  // The magic-number conversion: under the exponent at which bit `position` is worth 1, the masked bits read
  // as 2^(kMantissaBits - position) + code.
  __device__ static Pair<T> offset(uint32_t word, uint32_t mask, int position) {
    const uint32_t exponent = (kExponentBias + kMantissaBits - position) << kMantissaBits;
    return bit_cast<Pair<T>>(mask_and_set(word, (mask << position) * 0x10001, exponent * 0x10001));
  }

  Scales scales_;
  std::common_type_t<Zeros, uint32_t> zeros_;
};
