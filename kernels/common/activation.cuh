// The gate's activation functions, in f32.
#pragma once

#include "module.cuh"

// g * sigmoid(logit). div.full is within 2 ulp. IEEE division has a branch, which would stop the compiler
// from interleaving neighbouring values.
__device__ inline float times_sigmoid(float g, float logit) {
  float quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(g), "f"(1 + expf(-logit)));
  return quotient;
}

__device__ inline float activate(float g, int activation) {
  // erfc keeps its precision for a negative gate, where 1 + erf would cancel.
  if (activation == kGELU) return 0.5f * g * erfcf(-0.70710678f * g);
  // Likewise, (1 + tanh(y)) / 2 is computed as sigmoid(2y).
  return times_sigmoid(g, activation == kTanhGELU ? 1.59576912f * (g + 0.044715f * g * g * g) : g);
}
