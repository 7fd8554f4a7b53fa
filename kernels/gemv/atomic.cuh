// A port of transposed_gemv_atomicadd_kernel. A CTA dequantises one tile of K and N and accumulates in f32.
// Split-K is reduced by atomic adds to the 16-bit output. blockIdx.z is the batch row.
#pragma once

#include "../common/mma.cuh"
#include "../weights/source.cuh"
#include "params.cuh"

template <class T>
__device__ inline void add_columns(T* output, const float (&acc)[kAtomicThreadColumns], int valid,
                                   bool aligned) {
  if (!aligned) {
#pragma unroll
    for (int c = 0; c < kAtomicThreadColumns; ++c) {
      if (c < valid) atomicAdd(output + c, T(acc[c]));
    }
    return;
  }
  const Pair<T> low{T(acc[0]), T(acc[1])}, high{T(acc[2]), T(acc[3])};
#if __CUDA_ARCH__ >= 900  // one vector atomic, as Triton emits
#define ADD_TWO_PAIRS(type)                                                     \
  asm volatile("red.global.add.noftz.v2." type " [%0], {%1,%2};" ::"l"(output), \
               "r"(bit_cast<uint32_t>(low)), "r"(bit_cast<uint32_t>(high))      \
               : "memory")
  if constexpr (std::is_same_v<T, f16>) {
    ADD_TWO_PAIRS("f16x2");
  } else {
    ADD_TWO_PAIRS("bf16x2");
  }
#else
  atomicAdd(reinterpret_cast<Pair<T>*>(output), low);
  atomicAdd(reinterpret_cast<Pair<T>*>(output) + 1, high);
#endif
}

// Loads word `index` along K of each of the thread's columns. Columns past N repeat the last.
template <class Weights>
__device__ inline void load_words(uint32_t (&words)[kAtomicThreadColumns], const Weights& w, int64_t index,
                                  int64_t column, int valid, bool aligned) {
  const uint32_t* smem_acc = static_cast<const uint32_t*>(w.codes);
  if (Weights::kRowMajor && aligned) {
    const uint4 v = __ldg(reinterpret_cast<const uint4*>(smem_acc + index * w.n + column));
    words[0] = v.x, words[1] = v.y, words[2] = v.z, words[3] = v.w;
    return;
  }
#pragma unroll
  for (int c = 0; c < kAtomicThreadColumns; ++c) {
    const int64_t n = column + min(c, valid - 1);
    words[c] =
        __ldg(smem_acc + (Weights::kRowMajor ? index * w.n + n : n * (w.k / Weights::kPerWord) + index));
  }
}

template <class Weights, class T, int TileK>
__global__ void __launch_bounds__(512) gemv_atomic(const GemvAtomicParams p) {
  // The values of k that share a scale: a block for FP4 and MXFP8, and otherwise the whole K tile.
  constexpr int kSpan = Weights::kBlock == 0 ? TileK : Weights::kBlock;
  const Weights w{p.weights};
  const T* a = static_cast<const T*>(p.a);
  T* output = static_cast<T*>(p.output);
  constexpr int kWords = TileK / Weights::kPerWord;
  const int first = blockIdx.x * TileK, last = w.k - 1;
  const int64_t owned = (int64_t{blockIdx.y} * blockDim.x + threadIdx.x) * kAtomicThreadColumns;
  const bool aligned = w.n % kAtomicThreadColumns == 0, active = owned < w.n;
  const int64_t column = active ? owned : 0;
  const int valid = min(w.n - column, int64_t{kAtomicThreadColumns});

  // Past K, the last word and group are reused, and multiply zero activations.
  uint32_t words[kWords][kAtomicThreadColumns];
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    load_words(words[i], w, min(first / Weights::kPerWord + i, last / Weights::kPerWord), column, valid,
               aligned);
  }
  float zeros[TileK / kSpan][kAtomicThreadColumns], scales[TileK / kSpan][kAtomicThreadColumns];
#pragma unroll
  for (int span = 0; span < TileK / kSpan; ++span) {
    const uint32_t g =
        static_cast<uint32_t>(min(first + span * kSpan, last)) / static_cast<uint32_t>(w.group);
#pragma unroll
    for (int c = 0; c < kAtomicThreadColumns; ++c) {
      zeros[span][c] = w.zero(g, column + min(c, valid - 1));
      scales[span][c] = w.scale(g, column + min(c, valid - 1));
    }
  }
  __shared__ __align__(16) float activations[TileK];
  if (threadIdx.x < TileK) {
    const int k = first + threadIdx.x;
    activations[threadIdx.x] = k <= last ? float(a[blockIdx.z * w.k + k]) : 0;
  }
  __syncthreads();

  float acc[kAtomicThreadColumns] = {};
#pragma unroll
  for (int k = 0; k < TileK; ++k) {
#pragma unroll
    for (int c = 0; c < kAtomicThreadColumns; ++c) {
      const uint32_t code = words[k / Weights::kPerWord][c] >> k % Weights::kPerWord * Weights::kBits &
                            ((1 << Weights::kBits) - 1);
      acc[c] += (w.level(code) - zeros[k / kSpan][c]) * scales[k / kSpan][c] * activations[k];
    }
  }
  if (active) add_columns(output + blockIdx.z * w.n + column, acc, valid, aligned);
}
