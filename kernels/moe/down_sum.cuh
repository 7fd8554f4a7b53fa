// The down GEMM fused with the weighted sum. CTA (x, y) computes tile x of token y's output. Its warps split
// the token's experts, and each expert's K, so that a few tokens still fill the GPU:
//
//               slot 0   slot 1   slot 2
//   K split 0   warp 0   warp 1   warp 2
//   K split 1   warp 3   warp 4   warp 5
#pragma once

#include "../common/accumulators.cuh"
#include "../common/pdl.cuh"
#include "expert.cuh"
#include "routing.cuh"

template <class Format>
__global__ void __maxnreg__((!kOnHopper       ? 255
                             : kIsFP8<Format> ? 64
                                              : 96))
    moe_down_sum(const __grid_constant__ MoeDownSumParams p) {
  const int top_k = p.routing.top_k, first_assignment = blockIdx.y * top_k, tile = blockIdx.x;
  const int warp = threadIdx.x / kWarpLanes, warps = blockDim.x / kWarpLanes;
  pdl_launch_dependents();

  // All 8 rows of the n8 tile are this token's. Only the first is kept.
  Accumulators<1, 1> acc = {};
#pragma unroll 1
  for (int task = warp; task < top_k * p.k_splits; task += warps) {
    const int assignment = first_assignment + task % top_k, k_split = task / top_k;
    const ExpertTile<Format> tiles[1] = {{p.down, expert_of(p.routing, assignment), tile}};
    if (tiles[0].expert == kNone) continue;

    // Only the input depends on the previous kernel, so prefetch the weights before the PDL wait.
    tiles[0].prefetch(k_split);
    tiles[0].prefetch(k_split + p.k_splits);
    const float weight = p.routing.weights[assignment], factor = weight * tiles[0].global_scale();
    const auto* biases = tiles[0].biases(p.hidden);
    for_each_acc<1, 1>([&](AccCoord at) {
      const int column = tile * kTileColumns + threadIdx.x % kWarpLanes / 4 + 8 * at.lower;
      if (k_split == 0 && !at.odd && biases && column < p.hidden)
        at.of(acc) += weight * float(biases[column]);
    });
    pdl_wait();

    Accumulators<1, 1> expert_acc = {};
    expert_mainloop(expert_acc, tiles, p.input, {assignment}, KTileRange{k_split, p.k_splits});
    for_each_acc<1, 1>([&](AccCoord at) {
      if (!at.odd) at.of(acc) += factor * at.of(expert_acc);
    });
  }

  const SharedAccumulators<1, 1> smem_acc{0};
  smem_acc.store(warp, acc);
  __syncthreads();
  const int column = tile * kTileColumns + threadIdx.x;
  if (threadIdx.x >= kTileColumns || column >= p.hidden) return;
  using T = typename Format::Element;
  pdl_wait();
  static_cast<T*>(p.output)[int64_t{blockIdx.y} * p.hidden + column] = T(smem_acc.sum(warps, 0, threadIdx.x));
}
