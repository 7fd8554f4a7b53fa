// The FFN reference's steps between its GEMMs. internal/variants/ffn/reference.go is the CPU version, and
// derives the slack.
#pragma once

#include "numbers.cuh"

__global__ void reference_dequantise(const ReferenceDequantiseParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.to[i] = e4m3_value(p.codes[i]) * p.scales[i / kFP8Block];
}

// Rounds each value to bf16, and then to block-scaled E4M3, in place. A thread takes a scale block.
__global__ void reference_requantise(const ReferenceRequantiseParams p) {
  for (int64_t block = grid_thread(); block < p.blocks; block += grid_threads()) {
    double* values = p.values + block * kFP8Block;
    double amax = 0;
    for (int i = 0; i < kFP8Block; ++i) amax = fmax(amax, fabs(round_bf16(values[i])));
    const float scale = fmax(amax / kLargestE4M3, 1e-12);
    for (int i = 0; i < kFP8Block; ++i)
      values[i] = round_e4m3(static_cast<float>(round_bf16(values[i]) / scale)) * scale;
  }
}

__device__ inline double activated(double x, int activation) {
  constexpr double kRootOfHalf = 0.7071067811865476, kRootOfTwoOverPi = 0.7978845608028654;
  if (activation == kGELU) return x * erfc(-x * kRootOfHalf) / 2;
  if (activation == kTanhGELU) return x / (1 + exp(-2 * kRootOfTwoOverPi * (x + 0.044715 * x * x * x)));
  return x / (1 + exp(-x));
}

// The interval in which a GEMM result may lie when it enters the activation.
__device__ inline double2 reach(const ReferenceGatedParams& p, Expected sum) {
  const double low = sum.value - p.sum_error * sum.norm, high = sum.value + p.sum_error * sum.norm;
  if (p.any_rounding) return {fmin(low, round_bf16(low)), fmax(high, round_bf16(high))};
  return {round_bf16(low), round_bf16(high)};
}

__global__ void reference_gated(const ReferenceGatedParams p) {
  constexpr double kRoundoff = 0x1p-8, kF32Error = 0x1p-16, kF32Underflow = 0x1p-120;
  for (int64_t i = grid_thread(); i < p.rows * p.inter; i += grid_threads()) {
    const Expected* row = p.gate_up + i / p.inter * 2 * p.inter;
    const Expected gate = row[i % p.inter], up = row[p.inter + i % p.inter];
    const double factor = activated(round_bf16(gate.value), p.activation),
                 want = factor * round_bf16(up.value);

    const double2 gates = reach(p, gate), ups = reach(p, up);
    const double largest_up = fmax(-ups.x, ups.y), width = gates.y - gates.x;
    const auto farthest = [&](double end) {
      const double there = activated(end, p.activation);
      return fmax(fabs(there * ups.x - want), fabs(there * ups.y - want));
    };
    const double shift = fmax(farthest(gates.x), farthest(gates.y)) + width * width / 8 * largest_up;
    const double roundings = (p.any_rounding ? 2 : 1) * kRoundoff + kF32Error;
    const double slack = shift + roundings * (fabs(want) + shift) + kF32Underflow * (1 + largest_up);

    p.gated[i] = {want, fabs(up.value) * gate.norm + fabs(factor) * up.norm, slack};
    p.values[i] = want;
  }
}
