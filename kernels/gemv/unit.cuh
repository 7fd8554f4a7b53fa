// The tuned GEMV's arithmetic. The weights are the wide operand of an MMA, and the batch the narrow one.
//
// A Format holds one lane's scales for one unit, and provides:
//   packed_code(w, slot)   a weight's bits, where that slot has them in a half word
//   Format(record, lane)   fetch them
//   weights<Slot>(word)    the two exact 16-bit weights of a slot, before scale()
//   scale(group, lower)    the f32 factor of column `row` or `row` + 8, kScalesPerStep times a step
#pragma once

#include "../common/mma.cuh"
#include "../common/shared.cuh"
#include "packed.cuh"

// Adds one unit's products to a tile's totals. Octets is the batch in eights.
template <class T, class Format, int Octets>
class UnitProduct {
  static constexpr int kBits = Format::Source::kBits;

 public:
  __device__ UnitProduct(uint32_t words, uint32_t record, uint32_t lane)
      : format_(shared_at<typename Format::Record>(record), lane) {
    if constexpr (kBits == 2) {
      const uint64_t both = shared_at<uint64_t>(words);
      words_[0] = both, words_[1] = both >> 32;
    } else {
#pragma unroll
      for (int i = 0; i < kBits; i += 4) {
        const uint4 v = shared_vector(words + i * 128);
        words_[i] = v.x, words_[i + 1] = v.y, words_[i + 2] = v.z, words_[i + 3] = v.w;
      }
    }
  }

  __device__ void add_to(float (&totals)[Octets][4], const uint4 (&activations)[Octets][2]) const {
    float sums[Octets][4] = {};
    multiply<0>(sums, activations);
    multiply<1>(sums, activations);
    if constexpr (Format::kScalesPerStep == 2) apply_scale(totals, sums, 0);
    multiply<2>(sums, activations);
    multiply<3>(sums, activations);
    apply_scale(totals, sums, Format::kScalesPerStep - 1);
  }

 private:
  template <int Slot>
  __device__ uint32_t weights() const {
    return format_.template weights<Slot>(words_[Slot * kBits / 16]);
  }

  template <int Mma>
  __device__ void multiply(float (&sums)[Octets][4], const uint4 (&activations)[Octets][2]) const {
    const uint32_t wide[4] = {weights<4 * Mma>(), weights<4 * Mma + 1>(), weights<4 * Mma + 2>(),
                              weights<4 * Mma + 3>()};
#pragma unroll
    for (int o = 0; o < Octets; ++o) {
      const uint4 a = activations[o][Mma / 2];
      mma<T>(sums[o], wide, Mma % 2 ? a.z : a.x, Mma % 2 ? a.w : a.y);
    }
  }

  __device__ void apply_scale(float (&totals)[Octets][4], float (&sums)[Octets][4], int group) const {
#pragma unroll
    for (int i = 0; i < Octets * 4; ++i) {
      totals[i / 4][i % 4] += sums[i / 4][i % 4] * format_.scale(group, i % 4 / 2);
      sums[i / 4][i % 4] = 0;
    }
  }

  Format format_;
  uint32_t words_[kBits];
};
