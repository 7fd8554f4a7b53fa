// The MoE reference's steps. internal/variants/moe/reference.go is the CPU version, and derives the sizes and
// the norms.
#pragma once

#include "ffn.cuh"
#include "gemm.cuh"

__device__ inline const void* advanced(const void* start, int64_t bytes) {
  return static_cast<const uint8_t*>(start) + bytes;
}

// A thread takes one column for the assignments of list blockIdx.x, so that it decodes each weight once.
template <class T>
__global__ void __launch_bounds__(kReferenceThreads, 1) reference_experts(const ReferenceExpertsParams p) {
  const int32_t* list = p.lists + int64_t{blockIdx.x} * (1 + kReferenceListed);
  const int64_t expert = list[0], column = blockIdx.y * blockDim.x + threadIdx.x;
  const int32_t* assignments = list + 1;
  ReferenceWeights w = p.weights;
  if (column >= w.n) return;
  w.codes = advanced(w.codes, expert * p.codes_bytes);
  w.scales = advanced(w.scales, expert * p.scales_bytes);
  w.extra = advanced(w.extra, expert * p.extra_bytes);

  int64_t starts[kReferenceListed];
#pragma unroll
  for (int i = 0; i < kReferenceListed; ++i)
    starts[i] = assignments[i] < 0 ? -1 : int64_t{assignments[i] / p.assignments_per_row} * w.k;
  double acc[kReferenceListed] = {}, squares[kReferenceListed] = {};
#pragma unroll 1
  for (int k = 0; k < w.k; ++k) {
    const double y =
        w.bits == 16 ? float(static_cast<const T*>(w.codes)[column * w.k + k]) : weight(w, k, column);
    const int input = p.orders ? p.orders[expert * w.k + k] : k;
#pragma unroll
    for (int i = 0; i < kReferenceListed; ++i) {
      if (starts[i] < 0) break;
      const double term_size = p.sizes[starts[i] + input] * y;
      acc[i] += p.values[starts[i] + input] * y;
      squares[i] += term_size * term_size;
    }
  }

  const double bias = p.biases ? float(static_cast<const T*>(p.biases)[expert * w.n + column]) : 0;
#pragma unroll
  for (int i = 0; i < kReferenceListed; ++i) {
    if (starts[i] < 0) break;
    const double value = acc[i] + bias;
    p.products[assignments[i] * int64_t{w.n} + column] = {value,
                                                          sqrt(squares[i] + bias * bias + value * value), 0};
  }
}

__device__ inline double gated_value(double gate, double up, const ReferenceExpertGatedParams& p) {
  if (!p.gate) return up < 0 ? 0 : up * up;
  if (gate > p.limit) gate = p.limit;
  if (up > p.limit) up = p.limit;
  if (up < -p.limit) up = -p.limit;
  if (p.activation != kClampedSiLU) return activated(gate, p.activation) * up;
  return (up + 1) * gate / (1 + exp(-p.alpha * gate));
}

__global__ void reference_expert_gated(const ReferenceExpertGatedParams p) {
  for (int64_t i = grid_thread(); i < p.assignments * p.inter; i += grid_threads()) {
    if (p.ids[i / p.inter] < 0) continue;
    const Expected gate = p.gate ? p.gate[i] : Expected{}, up = p.up[i];
    const double value = gated_value(gate.value, up.value, p);
    double by_gate = 0, by_up = 0;
#pragma unroll 1
    for (int sign = -1; sign <= 1; sign += 2) {
      const double nudge = sign * p.nudge;
      by_gate = fmax(by_gate, fabs(gated_value(gate.value + nudge * gate.norm, up.value, p) - value));
      by_up = fmax(by_up, fabs(gated_value(gate.value, up.value + nudge * up.norm, p) - value));
    }
    p.values[i] = value;
    p.sizes[i] =
        sqrt(value * value + (by_gate * by_gate + by_up * by_up) / (p.nudge * p.nudge)) + p.least_size;
  }
}

__global__ void reference_expert_sum(const ReferenceExpertSumParams p) {
  for (int64_t i = grid_thread(); i < p.tokens * p.hidden; i += grid_threads()) {
    const int64_t first = i / p.hidden * p.top_k, end = first + p.top_k;
    double sum = 0, squares = 0;
#pragma unroll 1
    for (int64_t own = first; own < end; ++own) {
      if (p.ids[own] < 0) continue;
      double of_expert = 0;
#pragma unroll 1
      for (int64_t other = first; other < end; ++other)
        of_expert += p.ids[other] == p.ids[own] ? p.weights[other] : 0;
      const Expected result = p.results[own * p.hidden + i % p.hidden];
      sum += p.weights[own] * result.value;
      squares += p.weights[own] * of_expert * result.norm * result.norm;
    }
    p.outputs[i] = {sum, sqrt(squares), 0};
  }
}

// The next two serve quantised activations, as internal/variants/moe/noise.go explains.

__global__ void reference_expert_sizes(const ReferenceExpertSizesParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads()) {
    const double part = p.parts[i] / p.unit;
    p.sizes[i] = sqrt(p.sizes[i] * p.sizes[i] + part * part);
  }
}

__global__ void reference_expert_errors(const ReferenceExpertErrorsParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads()) {
    p.quantised[i].value -= p.exact[i].value;
    p.quantised[i].norm *= p.unit;
  }
}
