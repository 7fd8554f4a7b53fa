// Block (x, y) makes tile x of token y's output. Its warps share out the token's experts, and each expert's
// steps in parts, so that a few tokens still fill the GPU:
//
//            slot 0   slot 1   slot 2
//   part 0   warp 0   warp 1   warp 2
//   part 1   warp 3   warp 4   warp 5
#pragma once

#include "../common/overlap.cuh"
#include "../common/totals.cuh"
#include "product.cuh"
#include "routing.cuh"

template <class Format>
__global__ void __maxnreg__((!kOnHopper                  ? 255
                             : Format::Source::kBits < 8 ? 96
                                                         : 64))
    moe_down_sum(const __grid_constant__ MoeDownSumParams p) {
  const int top_k = p.routing.top_k, first_assignment = blockIdx.y * top_k, tile = blockIdx.x;
  const int warp = threadIdx.x / kWarpLanes, warps = blockDim.x / kWarpLanes;
  allow_next_kernel();

  // Every row of the product is the token's. Only the first is kept.
  Sums<1, 1> totals = {};
#pragma unroll 1
  for (int share = warp; share < top_k * p.parts; share += warps) {
    const int assignment = first_assignment + share % top_k, part = share / top_k;
    const ExpertTile<Format> tiles[1] = {{p.down, expert_of(p.routing, assignment), tile}};
    if (tiles[0].expert == kNone) continue;

    // Only the input has to wait for the kernel before this one.
    tiles[0].prefetch(part);
    tiles[0].prefetch(part + p.parts);
    const float weight = p.routing.weights[assignment], factor = weight * tiles[0].global_scale();
    for_each_sum<1, 1>([&](SumPlace at) {
      const int column = tile * kTileColumns + threadIdx.x % kWarpLanes / 4 + 8 * at.lower;
      if (part == 0 && !at.odd) at.of(totals) += weight * tiles[0].bias(p.hidden, column);
    });
    wait_for_previous_kernel();

    Sums<1, 1> sums = {};
    add_steps(sums, tiles, p.input, {assignment}, Turns{part, p.parts});
    for_each_sum<1, 1>([&](SumPlace at) {
      if (!at.odd) at.of(totals) += factor * at.of(sums);
    });
  }

  const WarpTotals<1, 1> all{0};
  all.store(warp, totals);
  __syncthreads();
  const int column = tile * kTileColumns + threadIdx.x;
  if (threadIdx.x >= kTileColumns || column >= p.hidden) return;
  using T = typename Format::Element;
  wait_for_previous_kernel();
  static_cast<T*>(p.output)[int64_t{blockIdx.y} * p.hidden + column] = T(all.sum(warps, 0, threadIdx.x));
}
