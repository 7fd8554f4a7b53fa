// Rows of f64 activations times weights of any format, as docs/gemv.md and docs/ffn.md define them.
#pragma once

#include "numbers.cuh"

template <class T>
__global__ void reference_widen(const ReferenceWidenParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.to[i] = float(static_cast<const T*>(p.from)[i]);
}

__device__ inline double weight(const ReferenceWeights& w, int k, int64_t n) {
  const auto* code_bytes = static_cast<const uint8_t*>(w.codes);
  const int g = k / w.group;
  if (w.kind == kFP8Weights) {
    return e4m3_value(code_bytes[n * w.k + k]) *
           static_cast<const float*>(w.scales)[n / kFP8Block * ((w.k + kFP8Block - 1) / kFP8Block) + g];
  }
  if (w.kind == kNVFP4Weights || w.kind == kMXFP4Weights) {
    const uint8_t byte = static_cast<const uint8_t*>(w.scales)[n * (w.k / w.group) + g];
    const double scale = w.kind == kMXFP4Weights ? power_of_two(byte - 127)
                                                 : e4m3_value(byte) * *static_cast<const float*>(w.extra);
    return scale * e2m1_value(code_bytes[(n * w.k + k) / 2] >> k % 2 * 4 & 15);
  }
  const auto field = [&](const void* words, int row) {
    const int bit = row * w.bits;
    return static_cast<int>(static_cast<const uint32_t*>(words)[int64_t{bit / 32} * w.n + n] >> bit % 32 &
                            ((1 << w.bits) - 1));
  };
  const int64_t at = int64_t{g} * w.n + n;
  const float scale = w.kind == kF16Integers ? float(static_cast<const f16*>(w.scales)[at])
                                             : float(static_cast<const bf16*>(w.scales)[at]);
  return double{scale} * (field(w.codes, k) - field(w.extra, g));
}

// The textbook tiled product. Threads form a square, and each takes every kSide-th row and column of the
// tile. gridDim.z blocks take turns at the steps, so that a narrow matrix fills the GPU too. They add to
// products that start as zeros, and leave each norm squared.
__global__ void __launch_bounds__(kReferenceThreads, 2) reference_product(const ReferenceProductParams p) {
  constexpr int kSide = 16, kEach = kReferenceTile / kSide;
  constexpr int kLoads = kReferenceTile * kReferenceStep / kReferenceThreads;
  static_assert(kSide * kSide == kReferenceThreads, "threads form a square");
  __shared__ double a[kReferenceTile][kReferenceStep + 1], w[kReferenceTile][kReferenceStep + 1];
  const int64_t first_row = blockIdx.y * kReferenceTile, first_column = blockIdx.x * kReferenceTile;
  const int own_row = threadIdx.x / kSide, own_column = threadIdx.x % kSide;

  double sums[kEach][kEach] = {}, squares[kEach][kEach] = {};
  for (int first_k = blockIdx.z * kReferenceStep; first_k < p.weights.k;
       first_k += gridDim.z * kReferenceStep) {
    __syncthreads();
#pragma unroll 4
    for (int i = 0; i < kLoads; ++i) {
      const int row = threadIdx.x / kReferenceStep * kLoads + i, k = threadIdx.x % kReferenceStep;
      const bool within = first_row + row < p.rows && first_k + k < p.weights.k;
      a[row][k] = within ? p.a[(first_row + row) * p.weights.k + first_k + k] : 0;
    }
    // A thread's weights are neighbours along k, so only the first waits for memory.
#pragma unroll 1
    for (int i = 0; i < kLoads; ++i) {
      const int column = threadIdx.x % kReferenceTile, k = threadIdx.x / kReferenceTile * kLoads + i;
      const bool within = first_column + column < p.weights.n && first_k + k < p.weights.k;
      w[column][k] = within ? weight(p.weights, first_k + k, first_column + column) : 0;
    }
    __syncthreads();
#pragma unroll 2
    for (int k = 0; k < kReferenceStep; ++k) {
#pragma unroll
      for (int r = 0; r < kEach; ++r) {
#pragma unroll
        for (int c = 0; c < kEach; ++c) {
          const double x = a[own_row + r * kSide][k], y = w[own_column + c * kSide][k];
          sums[r][c] += x * y;
          squares[r][c] += (x * x) * (y * y);
        }
      }
    }
  }

#pragma unroll
  for (int r = 0; r < kEach; ++r) {
#pragma unroll
    for (int c = 0; c < kEach; ++c) {
      const int64_t row = first_row + own_row + r * kSide, column = first_column + own_column + c * kSide;
      if (row >= p.rows || column >= p.weights.n) continue;
      Expected& product = p.products[row * p.weights.n + column];
      atomicAdd(&product.value, sums[r][c]);
      atomicAdd(&product.norm, squares[r][c]);
    }
  }
}

__global__ void reference_roots(const ReferenceRootsParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.products[i].norm = sqrt(p.products[i].norm);
}
