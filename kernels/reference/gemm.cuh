// The f64 GEMM of activations by weights of any format, as docs/formats.md defines them.
#pragma once

#include <cuda_pipeline.h>

#include "numbers.cuh"

template <class T>
__global__ void reference_widen(const ReferenceWidenParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.to[i] = float(static_cast<const T*>(p.from)[i]);
}

// Calls use(weight_at), where weight_at(k) is column n's weight at any k in group g.
template <class Use>
__device__ inline auto in_group(const ReferenceWeights& w, int g, int64_t n, Use use) {
  const auto* code_bytes = static_cast<const uint8_t*>(w.codes);
  if (w.kind == kFP8Weights || w.kind == kFP8ChannelWeights || w.kind == kMXFP8Weights) {
    const int64_t at = (w.kind == kFP8Weights ? n / kFP8Block : n) * ((w.k + w.group - 1) / w.group) + g;
    const double scale = w.kind == kMXFP8Weights
                             ? power_of_two(static_cast<const uint8_t*>(w.scales)[at] - 127)
                             : static_cast<const float*>(w.scales)[at];
    return use([&](int k) { return e4m3_value(code_bytes[n * w.k + k]) * scale; });
  }
  if (w.kind == kNVFP4Weights || w.kind == kMXFP4Weights) {
    const uint8_t byte = static_cast<const uint8_t*>(w.scales)[n * (w.k / w.group) + g];
    const double scale = w.kind == kMXFP4Weights ? power_of_two(byte - 127)
                                                 : e4m3_value(byte) * *static_cast<const float*>(w.extra);
    return use([&](int k) { return scale * e2m1_value(code_bytes[(n * w.k + k) / 2] >> k % 2 * 4 & 15); });
  }
  const auto field = [&](const void* words, uint32_t row) {
    const uint32_t bit = row * w.bits;
    return static_cast<int>(static_cast<const uint32_t*>(words)[int64_t{bit / 32} * w.n + n] >> bit % 32 &
                            ((1 << w.bits) - 1));
  };
  const int64_t at = int64_t{g} * w.n + n;
  const float scale = w.kind == kF16Integers ? float(static_cast<const f16*>(w.scales)[at])
                                             : float(static_cast<const bf16*>(w.scales)[at]);
  const int zero_point = field(w.extra, g);
  return use([&](int k) { return double{scale} * (field(w.codes, k) - zero_point); });
}

// One K tile of both operands in shared memory, padded against bank conflicts.
struct ReferenceStage {
  double a[kReferenceTile][kReferenceTileK + 4];
  double w[kReferenceTileK][kReferenceTile + 4];

  // The whole CTA calls this. Rows and columns past the end repeat the last, and their results are discarded.
  __device__ void load(const ReferenceProductParams& p, int64_t first_row, int64_t first_column,
                       int first_k) {
    __syncthreads();
    start_rows(p.a + first_row * p.weights.k, min(p.rows - first_row, int64_t{kReferenceTile}), first_k,
               p.weights.k);
    decode_columns(p.weights, first_column, first_k);
    __pipeline_wait_prior(0);
    __syncthreads();
  }

 private:
  static constexpr int kEach = kReferenceTile * kReferenceTileK / kReferenceThreads;
  static_assert(16 % kEach == 0, "a thread's weights lie in one group, and the smallest has 16");

  // These copies are asynchronous, and overlap the decoding of the weights.
  __device__ void start_rows(const double* from, int rows, int first_k, int end_k) {
    const int own_row = threadIdx.x / kReferenceTileK * kEach, k = threadIdx.x % kReferenceTileK;
    if (first_k + k >= end_k) {
      for (int i = 0; i < kEach; ++i) a[own_row + i][k] = 0;
      return;
    }
    from += first_k + k;
#pragma unroll
    for (int i = 0; i < kEach; ++i)
      __pipeline_memcpy_async(&a[own_row + i][k], from + int64_t{min(own_row + i, rows - 1)} * end_k,
                              sizeof(double));
    __pipeline_commit();
  }

  // The loads are branch-free, so that a thread stalls on memory once.
  __device__ void decode_columns(const ReferenceWeights& from, int64_t first_column, int first_k) {
    const int column = threadIdx.x % kReferenceTile, own_k = threadIdx.x / kReferenceTile * kEach;
    const int group = min(first_k + own_k, from.k - 1) / from.group;
    in_group(from, group, min(first_column + column, from.n - int64_t{1}), [&](auto weight_at) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        const int k = first_k + own_k + i;
        const double weight = weight_at(min(k, from.k - 1));
        w[own_k + i][column] = k < from.k ? weight : 0;
      }
    });
  }
};

// A patch is the accumulator tile of an m16n8k4 MMA. A lane holds four of its elements.
constexpr int kPatchRows = 16, kPatchColumns = 8, kPatchK = 4;
__device__ inline int row_in_patch(int i) { return threadIdx.x % kWarpLanes / 4 + i / 2 * 8; }
__device__ inline int column_in_patch(int i) { return threadIdx.x % 4 * 2 + i % 2; }

// An m16n8k4 MMA. A lane has A's rows lane / 4 and 8 more, and B's column lane / 4, all at k = lane % 4.
// Other GPUs than Hopper shuffle the fragments.
__device__ inline void mma_f64(double (&acc)[4], double a_low, double a_high, double b) {
#if __CUDA_ARCH__ == 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+d"(acc[0]), "+d"(acc[1]), "+d"(acc[2]), "+d"(acc[3])
      : "d"(a_low), "d"(a_high), "d"(b));
#else
#pragma unroll 1
  for (int k = 0; k < kPatchK; ++k) {
    const double low = __shfl_sync(~0u, a_low, k, kPatchK), high = __shfl_sync(~0u, a_high, k, kPatchK);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const double other = __shfl_sync(~0u, b, column_in_patch(i) * kPatchK + k);
      acc[i] += low * other;
      acc[2 + i] += high * other;
    }
  }
#endif
}

// acc += f(a) * f(w) over four values of k. On Hopper that is one f64 MMA.
template <class F>
__device__ inline void add_terms(double (&acc)[4], const ReferenceStage& step, int first_row,
                                 int first_column, int first_k, F f) {
  const auto a = [&](int row, int k) { return f(step.a[first_row + row][k]); };
  const auto w = [&](int k, int column) { return f(step.w[k][first_column + column]); };
#if __CUDA_ARCH__ == 900
  const int row = row_in_patch(0), k = first_k + threadIdx.x % 4;
  mma_f64(acc, a(row, k), a(row + 8, k), w(k, row));
#else
#pragma unroll 1
  for (int k = first_k; k < first_k + kPatchK; ++k) {
#pragma unroll
    for (int i = 0; i < 4; ++i) acc[i] += a(row_in_patch(i), k) * w(k, column_in_patch(i));
  }
#endif
}

// A textbook tiled GEMM. Each warp takes 2 x 2 patches. K is split over gridDim.z CTAs, so that a small N
// still fills the GPU. They add atomically to zeroed outputs, and leave each norm squared.
__global__ void __launch_bounds__(kReferenceThreads, 2) reference_product(const ReferenceProductParams p) {
  constexpr int kSide = 2, kPatches = kSide * kSide, kWarpsAcross = kReferenceTile / (kSide * kPatchColumns);
  static_assert(kReferenceThreads * 4 * kPatches == kReferenceTile * kReferenceTile,
                "the patches fill the tile");
  __shared__ ReferenceStage step;
  const int64_t first_row = blockIdx.y * kReferenceTile, first_column = blockIdx.x * kReferenceTile;
  const int warp = threadIdx.x / kWarpLanes;
  const auto row_of = [&](int patch) { return (warp / kWarpsAcross * kSide + patch / kSide) * kPatchRows; };
  const auto column_of = [&](int patch) {
    return (warp % kWarpsAcross * kSide + patch % kSide) * kPatchColumns;
  };

  double acc[kPatches][4] = {}, squares[kPatches][4] = {};
  for (int first_k = blockIdx.z * kReferenceTileK; first_k < p.weights.k;
       first_k += gridDim.z * kReferenceTileK) {
    step.load(p, first_row, first_column, first_k);
#pragma unroll 2
    for (int k = 0; k < kReferenceTileK; k += kPatchK) {
#pragma unroll
      for (int patch = 0; patch < kPatches; ++patch) {
        add_terms(acc[patch], step, row_of(patch), column_of(patch), k, [](double x) { return x; });
        add_terms(squares[patch], step, row_of(patch), column_of(patch), k, [](double x) { return x * x; });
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
      atomicAdd(&product.value, acc[patch][i]);
      atomicAdd(&product.norm, squares[patch][i]);
    }
  }
}

__global__ void reference_roots(const ReferenceRootsParams p) {
  for (int64_t i = grid_thread(); i < p.count; i += grid_threads())
    p.products[i].norm = sqrt(p.products[i].norm);
}
