// The grouped GEMM on mma.sync. A CTA multiplies a group by pairs of its expert's tiles, one from each side.
// Where the pairs are too few to fill the GPU, several warps split each pair's K:
//
//               pair 0   pair 1
//   K split 0   warp 0   warp 2
//   K split 1   warp 1   warp 3
#pragma once

#include "../common/shared.cuh"
#include "epilogue.cuh"
#include "group.cuh"

// Sums a pair's K splits into split 0, in a fixed order. Every thread of the CTA must call this.
template <int N8Tiles>
__device__ inline void reduce_k_splits(Accumulators<2, N8Tiles>& acc, int k_split, int k_splits) {
  const auto slot = [](int warps_on, int i) -> float4& {
    return shared_at<float4>((i * blockDim.x + threadIdx.x + warps_on * kWarpLanes) * sizeof(float4));
  };
#pragma unroll
  for (int i = 0; i < 2 * N8Tiles; ++i) {
    const float (&own)[4] = acc[i % 2][i / 2];
    slot(0, i) = {own[0], own[1], own[2], own[3]};
  }
  __syncthreads();
  if (k_split > 0) return;
#pragma unroll 4
  for (int other = 1; other < k_splits; ++other) {
#pragma unroll
    for (int i = 0; i < 2 * N8Tiles; ++i) {
      const float4 v = slot(other, i);
      float (&own)[4] = acc[i % 2][i / 2];
      own[0] += v.x, own[1] += v.y, own[2] += v.z, own[3] += v.w;
    }
  }
}

// A lane holds the same coordinates of both sides, so the GLU needs no shuffle. `assignments` has the row
// that this lane loaded in each n8 tile.
template <class Format, int N8Tiles>
__device__ inline void store_pair(const MoeGroupedParams& p, const ExpertTile<Format> (&sides)[2],
                                  const int (&assignments)[N8Tiles], Accumulators<2, N8Tiles>& acc) {
  const int lane = threadIdx.x % kWarpLanes;
  const GroupedEpilogue<Format, 1> epilogues[2] = {{p, sides, lane / 4, 1}, {p, sides, lane / 4 + 8, 1}};
  for_each_acc<1, N8Tiles>([&](AccCoord at) {
    const int assignment = __shfl_sync(~0u, assignments[at.n8], (lane % 4 * 2 + at.odd) * 4);
    if (assignment != kNone)
      epilogues[at.lower](assignment, {at.of(acc)}, {AccCoord{1, at.n8, at.lower, at.odd}.of(acc)});
  });
}

// Guesses a CTA's expert before the sort ends, for prefetching. If most experts are chosen, group i is near
// expert i. Otherwise assignment i's expert is at least one that some CTA will read.
__device__ inline int guess_expert(const MoePairsParams& s) {
  const Routing routing = s.problem.routing;
  const int index = group_index(s.problem);
  if (s.most_are_chosen) return index < routing.experts ? index : kNone;
  return expert_of(routing, index);  // there are no more groups than assignments
}

// DRAM would idle during the sort, so each warp prefetches an expert's first K tiles into L2.
template <class Format>
__device__ inline void prefetch_during_sort(const MoeGroupedParams& p, int expert, int tile,
                                            KTileRange k_range) {
  constexpr int kPrefetchedKTiles = 3;
  if (expert == kNone) return;
#pragma unroll 1
  for (int i = 0; i < kPrefetchedKTiles; ++i) {
    ExpertTile<Format>{p.left, expert, tile}.prefetch(k_range.first + i * k_range.stride);
    ExpertTile<Format>{p.right, expert, tile + p.tiles_apart}.prefetch(k_range.first + i * k_range.stride);
  }
}

// On Hopper an SM holds 16 warps, or 12 where 128 registers would spill.
template <class Format, int N8Tiles>
constexpr int kGroupedRegisters = !kOnHopper                       ? 255
                                  : kIsInt8<Format> && N8Tiles > 1 ? 168
                                                                   : 128;

template <class Format, int N8Tiles>
__global__ void __maxnreg__((kGroupedRegisters<Format, N8Tiles>))
    moe_grouped(const __grid_constant__ MoePairsParams s) {
  static_assert(kTileMultiple % 2 == 0, "down's last pair must find both its tiles in the layout");
  const MoeGroupedParams& p = s.problem;
  const uint32_t warp = threadIdx.x / kWarpLanes, k_split = warp % s.k_splits;
  const int pair = (block_in_group(p) * (blockDim.x / kWarpLanes) + warp) / s.k_splits;
  const int first_tile = min(pair, s.pairs - 1) * (1 + p.tiles_apart);
  if (blockIdx.x < s.early_blocks)
    prefetch_during_sort<Format>(p, guess_expert(s), first_tile, KTileRange{int(k_split), s.k_splits});

  const auto group = Group<N8Tiles * kN8Rows>::once_sorted(p);
  const int expert = group.expert(), first_assignment = group.assignment(0);
  // Empty rows repeat the first, and pairs past the end repeat the last. Their results are discarded.
  int assignments[N8Tiles], rows[N8Tiles];
#pragma unroll
  for (int n8 = 0; n8 < N8Tiles; ++n8) {
    assignments[n8] = group.assignment(n8 * kN8Rows + threadIdx.x % kWarpLanes / 4);
    rows[n8] =
        uint32_t(assignments[n8] == kNone ? first_assignment : assignments[n8]) / p.assignments_per_row;
  }
  if (expert == kNone) return pdl_wait();

  const ExpertTile<Format> sides[2] = {{p.left, expert, first_tile},
                                       {p.right, expert, first_tile + p.tiles_apart}};
  if (p.table_is_ready) {
    sides[0].prefetch(k_split);
    sides[1].prefetch(k_split);
  }
  pdl_wait();
  Accumulators<2, N8Tiles> acc = {};
  expert_mainloop(acc, sides, p.input, rows, KTileRange{int(k_split), s.k_splits});
  if (s.k_splits > 1) reduce_k_splits(acc, k_split, s.k_splits);
  if (k_split == 0 && pair < s.pairs) store_pair(p, sides, assignments, acc);
}
