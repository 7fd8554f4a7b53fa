// Quantises the GLU's result in the first GEMM's epilogue, as ../actquant would from its 16-bit values.
#pragma once

#include "../actquant/params.cuh"
#include "../actquant/rules.cuh"
#include "../quantize/elements.cuh"
#include "params.cuh"

constexpr int kBlockThreads = kFP8Block / kActThreadValues;

// Neighbouring threads have a scale block's values. The whole warp must call this, with kNone for no row.
template <bool Interleaved>
__device__ inline void requantise(const Gemm8GroupedParams& s, int assignment, uint32_t column,
                                  float (&values)[kActThreadValues]) {
  const auto store = [&](auto rule) {
#pragma unroll
    for (float& x : values) x = rule.scaled(x);
    uint32_t codes[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) codes[i] = E4M3Codes::encode(values + 4 * i);
    if constexpr (Interleaved) interleave(codes);
    *reinterpret_cast<uint4*>(s.output.codes + int64_t{assignment} * s.output.pitch + column) = {
        codes[0], codes[1], codes[2], codes[3]};
    if (column % kFP8Block == 0 && (rule.kBlock > 0 || column == 0))
      s.output.scales[column / kFP8Block * s.output.scale_pitch + assignment] = rule.stored;
  };
  const float amax = largest_among<kBlockThreads>(largest_magnitude(values));
  if (assignment == kNone) return;
  if (s.output_scale) return store(ActFP8Tensor{0, s.output_scale});
  store(ActFP8Block{amax, nullptr, s.output_ue8m0});
}
