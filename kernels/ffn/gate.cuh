// The gated activation: activation(gate) * up.
#pragma once

#include "../common/activation.cuh"

// Gate and up come rounded to bf16. The rest is f32, rounded once.
__device__ inline bf16 gate_up(bf16 gate, bf16 up, int activation) {
  return bf16(activate(gate, activation) * float(up));
}

// gate_up on vectors of eight values.
__device__ inline uint4 gate_up(uint4 gate, uint4 up, int activation) {
  const auto all_with = [&](int known) {
    const auto pair = [&](uint32_t gates, uint32_t ups) {
      const auto g = bit_cast<__nv_bfloat162>(gates), u = bit_cast<__nv_bfloat162>(ups);
      return bit_cast<uint32_t>(__nv_bfloat162{gate_up(g.x, u.x, known), gate_up(g.y, u.y, known)});
    };
    return uint4{pair(gate.x, up.x), pair(gate.y, up.y), pair(gate.z, up.z), pair(gate.w, up.w)};
  };
  // Branch once, so that the compiler can interleave the eight values.
  if (activation == kSiLU) return all_with(kSiLU);
  return activation == kGELU ? all_with(kGELU) : all_with(kTanhGELU);
}
