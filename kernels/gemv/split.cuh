// direct.cuh's kernel for a layer so narrow that its tiles would leave SMs idle. The warps of gridDim.y
// blocks take turns at the steps of one tile:
//
//            step 0    1         2         3         4
//   tile 0   block 0   block 1   block 0   block 1   block 0   ...
//            warp 0    warp 0    warp 1    warp 1    warp 0
//
// A second tile would share the activations, but it needs twice the splits, which cost more to add up.
#pragma once

#include "direct.cuh"
#include "merge.cuh"

// The grid asks L2 for all the activations, with a line for each thread, so that later turns do not wait for
// memory. More bytes than this would hold up the first turn by more than they save.
__device__ inline void prefetch_activations(const GemvParams& p) {
  constexpr uint32_t kMostBytes = 512 << 10;
  const uint32_t bytes = p.batch * p.row_bytes;
  const uint32_t own = ((threadIdx.x * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kLineBytes;
  if (bytes <= kMostBytes && own < bytes) prefetch_line(p.a + own);
}

template <class Format, int Octets>
__global__ void __maxnreg__((kOnHopper ? 128 : 255)) gemv_split(const GemvSplitParams s) {
  const GemvParams& p = s.problem;
  allow_next_kernel();
  if constexpr (Octets > 1) prefetch_activations(p);  // with one octet, a warp loads a step ahead anyway
  Inbox{s.inbox}.open(threadIdx.x == 0);
  const float factor = output_factor<Format>(p);
  const int warps = blockDim.x / 32;
  const Turns turns{int(threadIdx.x / 32 * gridDim.y + blockIdx.y), int(warps * gridDim.y)};
  const auto all = sum_steps<Format, 1, Octets>(p, turns);

  // The block's sums replace the first warp's.
  const SumTable<all.kColumns> table{s, all.start, 0, p.batch, int(blockIdx.x * all.kColumns), 0};
  table.inbox.wait_until_all_are_open();
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < p.batch * all.kColumns; i += blockDim.x) {
    const int row = i / all.kColumns, column = i % all.kColumns;
    table.put(row, column, all.sum(warps, row, column));
  }
  table.template merge<typename Format::Element>(factor, threadIdx.x, blockDim.x, [] { __syncthreads(); });
}

template <class Format>
void list_split_kernels() {
  instantiate(gemv_split<Format, 1>, gemv_split<Format, 2>);
}
