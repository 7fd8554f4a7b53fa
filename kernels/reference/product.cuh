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

// One step of some rows, or of some columns. The padding spreads a warp's reads over the banks.
using StepTile = double[kReferenceStep + 4];

// A warp shares out patches of 16 rows by 8 columns. A lane has four sums of each.
constexpr int kPatchRows = 16, kPatchColumns = 8, kPatchK = 4;
__device__ inline int row_in_patch(int sum) { return threadIdx.x % kWarpLanes / 4 + sum / 2 * 8; }
__device__ inline int column_in_patch(int sum) { return threadIdx.x % 4 * 2 + sum % 2; }

// Adds f(a) * f(w) to a patch's sums, for four values of k. Hopper has one instruction for that loop, in full
// f64.
template <class F>
__device__ inline void add_terms(double (&sums)[4], const StepTile* a, const StepTile* w, int first_k, F f) {
#if __CUDA_ARCH__ == 900
  const int row = row_in_patch(0), k = first_k + threadIdx.x % 4;
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(f(a[row][k])), "d"(f(a[row + 8][k])), "d"(f(w[row][k])));
#else
#pragma unroll 1
  for (int k = first_k; k < first_k + kPatchK; ++k) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += f(a[row_in_patch(i)][k]) * f(w[column_in_patch(i)][k]);
  }
#endif
}

// The textbook tiled product. Each warp takes a square of patches. gridDim.z blocks take turns at the steps,
// so that a narrow matrix fills the GPU too. They add to products that start as zeros, and leave each norm
// squared.
__global__ void __launch_bounds__(kReferenceThreads, 2) reference_product(const ReferenceProductParams p) {
  constexpr int kSide = 2, kPatches = kSide * kSide, kWarpsAcross = kReferenceTile / (kSide * kPatchColumns);
  constexpr int kLoads = kReferenceTile * kReferenceStep / kReferenceThreads;
  static_assert(kReferenceThreads * 4 * kPatches == kReferenceTile * kReferenceTile,
                "the patches fill the tile");
  __shared__ StepTile a[kReferenceTile], w[kReferenceTile];
  const int64_t first_row = blockIdx.y * kReferenceTile, first_column = blockIdx.x * kReferenceTile;
  const int warp = threadIdx.x / kWarpLanes;
  const auto row_of = [&](int patch) { return (warp / kWarpsAcross * kSide + patch / kSide) * kPatchRows; };
  const auto column_of = [&](int patch) {
    return (warp % kWarpsAcross * kSide + patch % kSide) * kPatchColumns;
  };

  double sums[kPatches][4] = {}, squares[kPatches][4] = {};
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
    for (int k = 0; k < kReferenceStep; k += kPatchK) {
#pragma unroll
      for (int patch = 0; patch < kPatches; ++patch) {
        add_terms(sums[patch], a + row_of(patch), w + column_of(patch), k, [](double x) { return x; });
        add_terms(squares[patch], a + row_of(patch), w + column_of(patch), k, [](double x) { return x * x; });
      }
    }
  }

#pragma unroll
  for (int patch = 0; patch < kPatches; ++patch) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int64_t row = first_row + row_of(patch) + row_in_patch(i);
      const int64_t column = first_column + column_of(patch) + column_in_patch(i);
      if (row >= p.rows || column >= p.weights.n) continue;
      Expected& product = p.products[row * p.weights.n + column];
      atomicAdd(&product.value, sums[patch][i]);
      atomicAdd(&product.norm, squares[patch][i]);
    }
  }
}

__global__ void reference_roots(const ReferenceRootsParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.products[i].norm = sqrt(p.products[i].norm);
}
