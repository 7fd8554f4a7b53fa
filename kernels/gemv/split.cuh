// gemv_direct with split-K, for an N so small that its tiles would leave SMs idle. The warps of gridDim.y
// CTAs interleave the K tiles of one tile, and reduce.cuh sums their results:
//
//   K tile   0        1        2        3        4
//   tile 0   CTA 0    CTA 1    CTA 0    CTA 1    CTA 0    ...
//            warp 0   warp 0   warp 1   warp 1   warp 0
//
// A second tile would reuse the activations, but would need twice the splits, whose reduction costs more.
#pragma once

#include "direct.cuh"
#include "reduce.cuh"

// Prefetches all the activations into L2, a cache line a thread, so that later K iterations do not wait for
// DRAM. Above kMaxBytes, that would delay the first iteration by more than it saves.
__device__ inline void prefetch_activations(const GemvParams& p) {
  constexpr uint32_t kMaxBytes = 512 << 10;
  const uint32_t bytes = p.batch * p.row_bytes;
  const uint32_t own = ((threadIdx.x * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kLineBytes;
  if (bytes <= kMaxBytes && own < bytes) prefetch_line(p.a + own);
}

template <class Format, int N8Tiles>
__global__ void __maxnreg__((kOnHopper ? 128 : 255)) gemv_split(const GemvSplitParams s) {
  const GemvParams& p = s.problem;
  prefetch_and_wait<Format>(p, 0, blockIdx.y * gridDim.x + blockIdx.x);
  pdl_launch_dependents();
  if constexpr (N8Tiles > 1) prefetch_activations(p);  // with one n8 tile, the mainloop prefetches
  ReductionBuffer{s.dsmem}.init(threadIdx.x == 0);
  const float factor = output_factor<Format>(p);
  const int warps = blockDim.x / 32;
  const KTileRange k_range{int(threadIdx.x / 32 * gridDim.y + blockIdx.y), int(warps * gridDim.y)};
  const auto smem_acc = direct_mainloop<Format, 1, N8Tiles>(p, k_range);

  // Sum the CTA's warps, then the cluster. With no reduction buffer, put() overwrites warp 0's accumulators.
  const SplitKReducer<smem_acc.kColumns> reducer{
      s, smem_acc.start, 0, p.batch, int(blockIdx.x * smem_acc.kColumns), 0};
  reducer.dsmem.wait_for_cluster_init();
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < p.batch * smem_acc.kColumns; i += blockDim.x) {
    const int row = i / smem_acc.kColumns, column = i % smem_acc.kColumns;
    reducer.put(row, column, smem_acc.template sum<16>(warps, row, column));
  }
  reducer.template reduce<typename Format::Element>(factor, threadIdx.x, blockDim.x, [] { __syncthreads(); });
}

template <class Format>
void list_split_kernels() {
  instantiate(gemv_split<Format, 1>, gemv_split<Format, 2>);
}
