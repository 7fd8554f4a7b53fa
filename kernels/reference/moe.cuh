// The MoE reference's steps. internal/variants/moe/reference.go is the CPU version, and derives the sizes and
// the norms.
#pragma once

#include "ffn.cuh"
#include "gemm.cuh"

__device__ inline const void* advanced(const void* start, int64_t bytes) {
  return static_cast<const uint8_t*>(start) + bytes;
}

// A lane decodes a run of consecutive k, which lies in one group. The four lanes of a quad cover a K tile.
constexpr int kRun = 16, kExpertTileK = kRun * kPatchK;

// One K tile of a list's inputs, each as its value and its squared size. It is in the order of the MMAs' B
// fragments, and padded against bank conflicts.
struct ListedInputs {
  double2 at[kRun][kReferenceListed * kPatchK + 1];

  // The whole CTA calls this. Missing assignments, and k past the end, are zeros.
  __device__ void load(const ReferenceExpertsParams& p, const int32_t* list, int first_k) {
    const int own_k = threadIdx.x % kExpertTileK, k = first_k + own_k, end_k = p.weights.k;
    const int input = p.orders && k < end_k ? p.orders[int64_t{list[0]} * end_k + k] : k;
    __syncthreads();
#pragma unroll
    for (int first = 0; first < kReferenceListed; first += kReferenceThreads / kExpertTileK) {
      const int row = first + threadIdx.x / kExpertTileK, assignment = list[1 + row];
      const bool exists = assignment >= 0 && k < end_k;
      const int64_t from = int64_t{assignment / p.assignments_per_row} * end_k + input;
      const double value = exists ? p.values[from] : 0, size = exists ? p.sizes[from] : 0;
      at[own_k % kRun][row * kPatchK + own_k / kRun] = {value, size * size};
    }
    __syncthreads();
  }
};

// Weights past the end of K are zeros.
template <class T>
__device__ inline void decode_run(const ReferenceWeights& w, int first_k, int64_t column,
                                  double (&run)[kRun]) {
  const auto fill = [&](auto weight_at) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const double weight = weight_at(min(first_k + i, w.k - 1));
      run[i] = first_k + i < w.k ? weight : 0;
    }
  };
  if (w.bits == 16)
    return fill([&](int k) { return float(static_cast<const T*>(w.codes)[column * w.k + k]); });
  in_group(w, min(first_k, w.k - 1) / w.group, column, fill);
}

// A CTA takes kReferenceListColumns columns for the assignments of list blockIdx.x. An expert has few
// assignments, so the weights are the MMA's A operand, decoded into registers.
template <class T>
__global__ void __launch_bounds__(kReferenceThreads, 1) reference_experts(const ReferenceExpertsParams p) {
  constexpr int kPatches = kReferenceListed / kPatchColumns;
  static_assert(kReferenceListColumns == kReferenceThreads / kWarpLanes * kPatchRows,
                "a patch for each warp");
  __shared__ ListedInputs inputs;
  const int32_t* list = p.lists + int64_t{blockIdx.x} * (1 + kReferenceListed);
  const int64_t expert = list[0];
  const int lane = threadIdx.x % kWarpLanes;
  const int64_t first_column = blockIdx.y * kReferenceListColumns + threadIdx.x / kWarpLanes * kPatchRows;
  ReferenceWeights w = p.weights;
  w.codes = advanced(w.codes, expert * p.codes_bytes);
  w.scales = advanced(w.scales, expert * p.scales_bytes);
  w.extra = advanced(w.extra, expert * p.extra_bytes);

  double acc[kPatches][4] = {}, squares[kPatches][4] = {};
#pragma unroll 1
  for (int first_k = 0; first_k < w.k; first_k += kExpertTileK) {
    // Columns past the end repeat the last, and their results are discarded.
    double low[kRun], high[kRun];
    const int own_k = first_k + lane % kPatchK * kRun;
    decode_run<T>(w, own_k, min(first_column + row_in_patch(0), w.n - int64_t{1}), low);
    decode_run<T>(w, own_k, min(first_column + row_in_patch(2), w.n - int64_t{1}), high);
    inputs.load(p, list, first_k);
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      if (list[1 + patch * kPatchColumns] < 0) break;
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const double2 input = inputs.at[i][patch * kWarpLanes + lane];
        mma_f64(acc[patch], low[i], high[i], input.x);
        mma_f64(squares[patch], low[i] * low[i], high[i] * high[i], input.y);
      }
    }
  }

#pragma unroll
  for (int patch = 0; patch < kPatches; ++patch) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int64_t assignment = list[1 + patch * kPatchColumns + column_in_patch(i)];
      const int64_t column = first_column + row_in_patch(i);
      if (assignment < 0 || column >= w.n) continue;
      const double bias = p.biases ? float(static_cast<const T*>(p.biases)[expert * w.n + column]) : 0;
      const double value = acc[patch][i] + bias;
      p.products[assignment * w.n + column] = {value, sqrt(squares[patch][i] + bias * bias + value * value),
                                               0};
    }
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
