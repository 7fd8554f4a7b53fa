// The gated linear unit between an expert's two GEMMs, in f32.
#pragma once

#include "../common/activation.cuh"
#include "params.cuh"

__device__ inline float squared_relu(float up) { return up < 0 ? 0 : up * up; }

// Selects, not fminf and fmaxf, so that a NaN stays NaN as in torch.clamp.
__device__ inline float gated_product(float gate, float up, GLU glu) {
  const float g = gate > glu.limit ? glu.limit : gate;
  const float u = fabsf(up) > glu.limit ? copysignf(glu.limit, up) : up;
  if (glu.activation != kClampedSiLU) return activate(g, glu.activation) * u;
  return (u + 1) * times_sigmoid(g, glu.alpha * g);
}
