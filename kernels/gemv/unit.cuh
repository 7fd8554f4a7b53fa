// The tuned GEMV's arithmetic. The weights are the wide operand of an MMA, and the batch the narrow one.
//
// A Format holds one lane's scales for one unit, and provides:
//   code(w, k, n)          a weight's bits
//   place(code, slot)      those bits, where that slot has them in a half word
//   write_record(...)      the scales of columns `row` and `row` + 8
//   Format(record, lane)   fetch them
//   weights(word, slot)    the two exact 16-bit weights of a slot, before scale()
//   scale(group, lower)    the f32 factor of column `row` or `row` + 8, kScalesPerStep times a step
//   kAllowsPairs           whether its scales suit the paired order of first_k()
//   kHasGlobalScale        whether one more factor applies to every output
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

// What a lane holds of one unit.
template <class Format>
struct Unit {
  static constexpr int kBits = Format::Source::kBits, kVectors = kBits / 2, kVectorStride = 32 * 16;

  uint4 vectors[kVectors];
  Format format;

  __device__ uint32_t weights(int slot) const {
    const int word = slot * kBits / 16;
    const uint4 v = vectors[word / 4];
    return format.weights(word % 4 == 0 ? v.x : word % 4 == 1 ? v.y : word % 4 == 2 ? v.z : v.w, slot);
  }
};

// Adds one step's products to the totals. Octets is the batch in eights, and activations(octet, vector)
// gives the 8 that start at first_k(vector).
template <class T, class Format, int Tiles, int Octets, class Activations>
__device__ inline void add_products(float (&totals)[Tiles][Octets][4], const Unit<Format> (&units)[Tiles],
                                    Activations activations) {
  constexpr int kVectorsPerScale = 4 / Format::kScalesPerStep;
#pragma unroll
  for (int group = 0; group < Format::kScalesPerStep; ++group) {
    float sums[Tiles][Octets][4] = {};
#pragma unroll
    for (int vector = group * kVectorsPerScale; vector < (group + 1) * kVectorsPerScale; ++vector) {
      uint4 a[Octets];
#pragma unroll
      for (int o = 0; o < Octets; ++o) a[o] = activations(o, vector);
#pragma unroll
      for (int i = 0; i < 2 * Tiles; ++i) {
        const int t = i % Tiles, second = i / Tiles, slot = 8 * vector + 4 * second;
        const uint32_t wide[4] = {units[t].weights(slot), units[t].weights(slot + 1),
                                  units[t].weights(slot + 2), units[t].weights(slot + 3)};
#pragma unroll
        for (int o = 0; o < Octets; ++o)
          mma<T>(sums[t][o], wide, second ? a[o].z : a[o].x, second ? a[o].w : a[o].y);
      }
    }
#pragma unroll
    for (int i = 0; i < Tiles * Octets * 4; ++i) {
      const int t = i / (Octets * 4), o = i / 4 % Octets;
      totals[t][o][i % 4] += sums[t][o][i % 4] * units[t].format.scale(group, i % 4 / 2);
    }
  }
}
