// The product of packed weights and activations over one step. packed.cuh explains the words.
//
// A Format holds one lane's scales for one unit, and provides:
//   Element, Source        the 16-bit type that it decodes to, and the layout that it is packed from
//   code(w, k, n)          a weight's bits
//   place(code, place)     those bits, where that field of a half word has them
//   write_record(...)      the scales of columns `row` and `row` + 8
//   Format(record, lane)   fetch them
//   weights(word, field)   the two exact 16-bit weights in that field of a word, before scale()
//   scale(group, lower)    the f32 factor of column `row` or `row` + 8, kScalesPerStep times a step
//   kPairsRuns             whether its scales let two runs lie side by side
//   kHasGlobalScale        whether one more factor applies to every output
//   kScaling               whether it also offers what follows, and how exactly
//   scaled_weights(...)    as weights(), with their scale in them, over kScaledFactor
//   kScalesAlwaysFit       whether that holds for every scale, or only if scales_fit()
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

constexpr int kStepBytes = kStepK * 2;  // of one row of activations

#if __CUDA_ARCH__ == 900
constexpr bool kOnHopper = true;
#else
constexpr bool kOnHopper = false;
#endif

// What a lane holds of one unit.
template <class Format>
struct Unit {
  static constexpr int kBits = Format::Source::kBits, kVectors = kBits / 2;
  static constexpr int kVectorStride = kWarpLanes * kVectorBytes;

  uint4 vectors[kVectors];
  Format format;

  // The weights for a run's first or second four values of k.
  __device__ WideOperand operand(int run, int second) const {
    const Field<kBits> upper{run, 0}, lower{run, 1};
    const uint4 v = vectors[upper.vector()];
    const uint32_t first_word = second ? v.z : v.x, second_word = second ? v.w : v.y;
    return {format.weights(first_word, upper), format.weights(first_word, lower),
            format.weights(second_word, upper), format.weights(second_word, lower)};
  }
};

// Adds one step's products to the totals. activations(octet, run) gives the 8 that start at first_k(run).
template <class Format, int Tiles, int Octets, class Activations>
__device__ inline void add_step(Sums<Tiles, Octets>& totals, const Unit<Format> (&units)[Tiles],
                                Activations activations) {
  using T = typename Format::Element;
  constexpr int kRunsPerScale = kRunsPerStep / Format::kScalesPerStep;
#pragma unroll
  for (int group = 0; group < Format::kScalesPerStep; ++group) {
    Sums<Tiles, Octets> sums = {};
#pragma unroll
    for (int run = group * kRunsPerScale; run < (group + 1) * kRunsPerScale; ++run) {
      uint4 a[Octets];
#pragma unroll
      for (int octet = 0; octet < Octets; ++octet) a[octet] = activations(octet, run);
      multiply_tiles<T>(
          sums, [&](int tile) { return units[tile].operand(run, 0); },
          [&](int octet) { return uint2{a[octet].x, a[octet].y}; });
      multiply_tiles<T>(
          sums, [&](int tile) { return units[tile].operand(run, 1); },
          [&](int octet) { return uint2{a[octet].z, a[octet].w}; });
    }
    for_each_sum<Tiles, Octets>(
        [&](SumPlace at) { at.of(totals) += at.of(sums) * units[at.tile].format.scale(group, at.lower); });
  }
}
