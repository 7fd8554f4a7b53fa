// Quantises the GLU's result in the first GEMM's epilogue, as ../actquant would from its 16-bit values.
//
// A thread has four columns of a row. Where a CTA is half as wide as a scale block, it takes the two halves
// in turn, and each thread keeps its values of the first in shared memory.
#pragma once

#include "../actquant/rules.cuh"
#include "../common/epilogue.cuh"
#include "../common/shared.cuh"
#include "params.cuh"

template <class T, bool Interleaved>
struct Requantiser {
  static constexpr int kHalfBlock = kFP8Block / 2;

  const Gemm8GroupedParams& s;
  const uint32_t kept_at;  // of a [group rows, kHalfBlock] buffer of T
  const uint32_t column;

  // The threads of a row must call this together.
  __device__ void operator()(int row, uint32_t assignment, Floats<4> gated) const {
    Four own{{T(gated.at[0]), T(gated.at[1]), T(gated.at[2]), T(gated.at[3])}}, earlier = own;
    const bool halves = s.run == 2;
    if (halves) {
      Four& kept = shared_at<Four>(kept_at + (row * kHalfBlock + column % kHalfBlock) * sizeof(T));
      if (column % kFP8Block < kHalfBlock) {
        kept = own;
        return;
      }
      earlier = kept;
    }
    if (s.output_scale) return store(ActFP8Tensor{0, s.output_scale}, assignment, own, earlier);

    float amax = fmaxf(own.amax(), earlier.amax());
    const uint32_t row_lanes = halves ? 0xffffu << (threadIdx.x & 16) : ~0u;
    // Magnitudes are ordered as their bits are.
    amax = __uint_as_float(__reduce_max_sync(row_lanes, __float_as_uint(amax)));
    store(ActFP8Block{amax, nullptr, s.output_ue8m0}, assignment, own, earlier);
  }

 private:
  struct alignas(8) Four {
    T at[4];

    __device__ float amax() const {
      return fmaxf(fmaxf(fabsf(at[0]), fabsf(at[1])), fmaxf(fabsf(at[2]), fabsf(at[3])));
    }
  };

  template <class Rule>
  __device__ void store(const Rule& rule, uint32_t assignment, Four own, Four earlier) const {
    uint8_t* row = s.output.codes + uint64_t{assignment} * s.output.pitch;
    const auto store_codes = [&](Four values, uint32_t first) {
      float scaled[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) scaled[i] = rule.scaled(values.at[i]);
      const uint32_t codes = E4M3Codes::encode(scaled);
      if constexpr (Interleaved) {
        auto* pairs = reinterpret_cast<uint16_t*>(row + first / 16 * 16) + first % 8 + first % 16 / 8;
        pairs[0] = codes;
        pairs[2] = codes >> 16;
      } else {
        *reinterpret_cast<uint32_t*>(row + first) = codes;
      }
    };
    store_codes(own, column);
    if (s.run == 2) store_codes(earlier, column - kHalfBlock);
    if (column % kFP8Block == kFP8Block - 4 && (Rule::kBlock > 0 || column < kFP8Block))
      s.output.scales[column / kFP8Block * s.output.scale_pitch + assignment] = rule.stored;
  }
};
