// A block multiplies a group by some pairs of tiles of its expert: a left one and a right one. Where the
// pairs are too few to fill the GPU, several warps take turns at the steps of each:
//
//            pair 0   pair 1
//   part 0   warp 0   warp 2
//   part 1   warp 1   warp 3
#pragma once

#include "../common/shared.cuh"
#include "glu.cuh"
#include "group.cuh"
#include "product.cuh"

// Adds a pair's other parts to its first, in a fixed order. Every thread of the block must call this.
template <int Octets>
__device__ inline void add_parts(Sums<2, Octets>& totals, int part, int parts) {
  const auto slot = [](int warps_on, int i) -> float4& {
    return shared_at<float4>((i * blockDim.x + threadIdx.x + warps_on * kWarpLanes) * sizeof(float4));
  };
#pragma unroll
  for (int i = 0; i < 2 * Octets; ++i) {
    const float (&own)[4] = totals[i % 2][i / 2];
    slot(0, i) = {own[0], own[1], own[2], own[3]};
  }
  __syncthreads();
  if (part > 0) return;
#pragma unroll 4
  for (int other = 1; other < parts; ++other) {
#pragma unroll
    for (int i = 0; i < 2 * Octets; ++i) {
      const float4 v = slot(other, i);
      float (&own)[4] = totals[i % 2][i / 2];
      own[0] += v.x, own[1] += v.y, own[2] += v.z, own[3] += v.w;
    }
  }
}

// A lane's sums of the two sides lie at the same places, so the activation needs no other lane's.
// assignments has this lane's row of each octet, as it was loaded.
template <class Format, int Octets>
__device__ inline void write_pair(const MoeGroupedParams& p, const ExpertTile<Format> (&sides)[2],
                                  const int (&assignments)[Octets], Sums<2, Octets>& totals) {
  using T = typename Format::Element;
  const int lane = threadIdx.x % kWarpLanes;
  const auto column = [&](int side, int lower) {
    return sides[side].tile * kTileColumns + lane / 4 + 8 * lower;
  };
  for_each_sum<2, Octets>([&](SumPlace at) {
    const ExpertTile<Format>& side = sides[at.tile];
    const int own = column(at.tile, at.lower);
    at.of(totals) = own < p.n ? at.of(totals) * side.global_scale() + side.bias(p.n, own) : 0;
  });
  for_each_sum<1, Octets>([&](SumPlace at) {
    const int assignment = __shfl_sync(~0u, assignments[at.octet], (lane % 4 * 2 + at.odd) * 4);
    if (assignment == kNone) return;
    const auto store = [&](Rows output, int side, float value) {
      if (column(side, at.lower) < output.pitch)
        row_of<T>(output, assignment)[column(side, at.lower)] = T(value);
    };
    const float left = at.of(totals), right = SumPlace{1, at.octet, at.lower, at.odd}.of(totals);
    if (p.glu.activation == kNoActivation) {
      store(p.left_output, 0, left);
      store(p.right_output, 1, right);
    } else {
      store(p.left_output, 0, gated_product(left, right, p.glu));  // which is 0 past the last column
    }
  });
}

// A block's expert, as far as it can be known before the sort. Where most experts are chosen, group i is near
// expert i. Otherwise assignment i's expert is at least one that some block will want.
__device__ inline int guess_expert(const MoePairsParams& s) {
  const Routing routing = s.product.routing;
  const int index = group_index(s.product);
  if (s.most_are_chosen) return index < routing.experts ? index : kNone;
  return expert_of(routing, index);  // there are no more groups than assignments
}

// Memory would idle during the sort, so a warp asks L2 for an expert's first steps.
template <class Format>
__device__ inline void prefetch_during_sort(const MoeGroupedParams& p, int expert, int tile, Turns turns) {
  constexpr int kSteps = 3;
  if (expert == kNone) return;
#pragma unroll 1
  for (int i = 0; i < kSteps; ++i) {
    ExpertTile<Format>{p.left, expert, tile}.prefetch(turns.first + i * turns.stride);
    ExpertTile<Format>{p.right, expert, tile}.prefetch(turns.first + i * turns.stride);
  }
}

template <class Format, int Octets>
__global__ void __maxnreg__((kOnHopper ? 128 : 255)) moe_grouped(const __grid_constant__ MoePairsParams s) {
  static_assert(kTileMultiple % 2 == 0, "down's last pair must find both its tiles in the layout");
  const MoeGroupedParams& p = s.product;
  const uint32_t warp = threadIdx.x / kWarpLanes, part = warp % s.parts;
  const int pair = (block_in_group(p) * (blockDim.x / kWarpLanes) + warp) / s.parts;
  const int first_tile = min(pair, s.pairs - 1) * (1 + p.tiles_apart);
  if (blockIdx.x < s.early_blocks)
    prefetch_during_sort<Format>(p, guess_expert(s), first_tile, Turns{int(part), s.parts});

  const auto group = Group<Octets * kOctetRows>::once_sorted(p);
  const int expert = group.expert(), first_assignment = group.assignment(0);
  // Rows with no assignment repeat the first, and pairs past the last repeat that. Their sums are dropped.
  int assignments[Octets], rows[Octets];
#pragma unroll
  for (int octet = 0; octet < Octets; ++octet) {
    assignments[octet] = group.assignment(octet * kOctetRows + threadIdx.x % kWarpLanes / 4);
    rows[octet] =
        uint32_t(assignments[octet] == kNone ? first_assignment : assignments[octet]) / p.assignments_per_row;
  }
  if (expert == kNone) return wait_for_previous_kernel();

  const ExpertTile<Format> sides[2] = {{p.left, expert, first_tile},
                                       {p.right, expert, first_tile + p.tiles_apart}};
  if (p.table_is_ready) {
    sides[0].prefetch(part);
    sides[1].prefetch(part);
  }
  wait_for_previous_kernel();
  Sums<2, Octets> totals = {};
  add_steps(totals, sides, p.input, rows, Turns{int(part), s.parts});
  if (s.parts > 1) add_parts(totals, part, s.parts);
  if (part == 0 && pair < s.pairs) write_pair(p, sides, assignments, totals);
}
