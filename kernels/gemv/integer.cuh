// Integer weights for the tuned kernel. unit.cuh says what a format provides.
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

// (bits & Mask) | Set. The compiler would spend two instructions on two constants.
template <uint32_t Mask, uint32_t Set>
__device__ inline uint32_t mask_and_set(uint32_t bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "n"(Mask), "n"(Set));
  return bits;
}

// Groups is 2 for groups of 32, and 1 for those that span whole steps.
template <class T, int Bits, int Groups>
struct Integer {
  using Source = IntegerSource<T, Bits>;
  static constexpr int kScalesPerStep = Groups;
  static constexpr bool kHasGlobalScale = false;

  // Each entry serves columns `row` and `row` + 8.
  struct Record {
    uint32_t scales[Groups][8];
    std::conditional_t<Bits == 8, uint16_t, uint8_t> zeros[Groups][8];
  };

  __device__ static uint32_t packed_code(const Source& w, int64_t row, int64_t column, int slot) {
    return w.code(row, column) << slot * Bits;
  }

  template <class GroupOf>
  __device__ static void write_record(Record& record, int row, const Source& w, GroupOf group, int64_t upper,
                                      int64_t lower) {
    for (int g = 0; g < Groups; ++g) {
      record.scales[g][row] =
          bit_cast<uint32_t>(Pair<T>{w.stored_scale(group(g), upper), w.stored_scale(group(g), lower)});
      record.zeros[g][row] = w.zero(group(g), upper) | w.zero(group(g), lower) << Bits;
    }
  }

  __device__ Integer(const Record& record, uint32_t lane) {
#pragma unroll
    for (int g = 0; g < Groups; ++g) {
      scales[g] = record.scales[g][lane / 4];
      zeros[g] = record.zeros[g][lane / 4];
    }
  }

  // The zero points go through the same unpacking as the codes, so their offsets cancel exactly.
  template <int Slot>
  __device__ uint32_t weights(uint32_t word) const {
    const uint32_t zero_word = __byte_perm(zeros[Slot / 8 * Groups / 2], 0, 0x1010);
    constexpr int kPosition = Slot * Bits % 16, kZeroPosition = Slot % 2 * Bits;
    if constexpr (Bits > kMantissaBits) {
      // Eight bits do not fit bf16's mantissa. The top one goes alone, and doubles the offset of 128.
      const uint32_t q = word >> kPosition, z = zero_word >> kZeroPosition;
      return bit_cast<uint32_t>((offset<0x7f, 0>(q) - offset<0x7f, 0>(z)) +
                                (offset<0x80, 0>(q) - offset<0x80, 0>(z)));
    } else {
      return bit_cast<uint32_t>(field<kPosition>(word) - field<kZeroPosition>(zero_word));
    }
  }

  __device__ float scale(int group, int lower) const {
    const auto pair = bit_cast<Pair<T>>(scales[group]);
    return lower ? pair.y : pair.x;
  }

  uint32_t scales[Groups], zeros[Groups];

 private:
  static constexpr int kMantissaBits = std::is_same_v<T, f16> ? 10 : 7;
  static constexpr int kExponentBias = std::is_same_v<T, f16> ? 15 : 127;

  // Bits in a mantissa, under the exponent at which the lowest is worth 1, read as a power of two plus them.
  template <uint32_t Mask, int Position>
  __device__ static Pair<T> offset(uint32_t word) {
    constexpr uint32_t kExponent = (kExponentBias + kMantissaBits - Position) << kMantissaBits;
    return bit_cast<Pair<T>>(mask_and_set<(Mask << Position) * 0x10001, kExponent * 0x10001>(word));
  }

  // Where two fields fit the mantissa, they share a shift.
  template <int Position>
  __device__ static Pair<T> field(uint32_t word) {
    constexpr int kWindow = 2 * Bits <= kMantissaBits ? 2 * Bits : Bits;
    return offset<(1 << Bits) - 1, Position % kWindow>(word >> Position / kWindow * kWindow);
  }
};
