// A counting sort of the assignments into groups. The order of an expert's rows, and with one CTA that of the
// experts, depends on the atomics, but changes no result.
#pragma once

#include "../common/load.cuh"
#include "../common/pdl.cuh"
#include "../common/shared.cuh"
#include "routing.cuh"

// Each has an entry for each expert. `before` counts the assignments before this CTA's slice, and `loads` all
// of them. An expert's groups are consecutive from first_groups, but for its last, which may be short.
struct SortCounters {
  int *before, *loads, *first_groups, *last_groups;
};

__device__ inline void count_assignments(const MoeSortParams& p, SortCounters counters, int own_first) {
  constexpr int kInFlight = 8;
  for (int expert = threadIdx.x; expert < p.routing.experts; expert += kSortThreads)
    counters.before[expert] = counters.loads[expert] = 0;
  __syncthreads();
#pragma unroll 1
  for (int first = threadIdx.x; first < p.assignments; first += kInFlight * kSortThreads) {
    int experts[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      experts[i] = expert_of(p.routing, min(first + i * kSortThreads, p.assignments - 1));
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int assignment = first + i * kSortThreads;
      if (assignment >= p.assignments) break;
      if (experts[i] != kNone)
        atomicAdd(&(assignment < own_first ? counters.before : counters.loads)[experts[i]], 1);
    }
  }
  __syncthreads();
  for (int expert = threadIdx.x; expert < p.routing.experts; expert += kSortThreads)
    counters.loads[expert] += counters.before[expert];
  __syncthreads();
}

// An expert's groups before its last, and the last one's rows.
struct GroupSizes {
  int whole, last_rows;

  __device__ GroupSizes(const MoeSortParams& p, SortCounters counters, int expert) {
    const uint32_t load = expert < p.routing.experts ? counters.loads[expert] : 0;
    whole = (max(load, 1u) - 1) / p.group_rows;
    last_rows = load - whole * p.group_rows;
  }

  __device__ int last_n8_tiles() const { return (last_rows + kN8Rows - 1) / kN8Rows; }
};

__device__ inline int sum_through_lane(int own) {
#pragma unroll
  for (int distance = 1; distance < kWarpLanes; distance *= 2) {
    const int below = __shfl_up_sync(~0u, own, distance);
    if (threadIdx.x % kWarpLanes >= distance) own += below;
  }
  return own;
}

// Counts the whole groups, and the last groups of more than n8_tiles. The whole warp must call this.
__device__ inline int groups_larger_than(const MoeSortParams& p, SortCounters counters, int n8_tiles) {
  int own = 0;
#pragma unroll 1
  for (int expert = threadIdx.x % kWarpLanes; expert < p.routing.experts; expert += kWarpLanes) {
    const GroupSizes sizes(p, counters, expert);
    own += sizes.whole + (sizes.last_n8_tiles() > n8_tiles);
  }
  return __shfl_sync(~0u, sum_through_lane(own), kWarpLanes - 1);
}

// Gives each expert its groups, in the experts' order. With largest_first, the last groups follow all the
// whole ones, by falling size: warp w places those of w n8 tiles.
__device__ inline void allocate_groups(const MoeSortParams& p, SortCounters counters) {
  const int lane = threadIdx.x % kWarpLanes, warp = threadIdx.x / kWarpLanes, experts = p.routing.experts;
  if (warp <= (p.largest_first ? p.group_rows / kN8Rows : 0)) {
    const int larger = warp > 0 ? groups_larger_than(p, counters, warp) : 0;
    int placed = 0;
#pragma unroll 1
    for (int expert = lane; expert - lane < experts; expert += kWarpLanes) {
      const GroupSizes sizes(p, counters, expert);
      const int own =
          warp > 0 ? sizes.last_n8_tiles() == warp : sizes.whole + (!p.largest_first && sizes.last_rows > 0);
      const int through = sum_through_lane(own), first = placed + through - own;
      placed += __shfl_sync(~0u, through, kWarpLanes - 1);
      if (warp > 0 && own) counters.last_groups[expert] = larger + first;
      if (warp > 0 || expert >= experts) continue;
      counters.first_groups[expert] = first;
      if (!p.largest_first) counters.last_groups[expert] = first + sizes.whole;
    }
  }
  __syncthreads();
}

// CTAs do not communicate: each counts all the assignments, derives the same layout of the table, and places
// its own slice. They share the writing of the padding and the unused groups.
__device__ inline void sort_in_slices(const MoeSortParams& p) {
  const int experts = p.routing.experts, entry_size = 1 + p.group_rows;
  int* first = &shared_at<int>(0);
  const SortCounters counters{first, first + experts, first + 2 * experts, first + 3 * experts};
  const int slice = (p.assignments + gridDim.x - 1) / gridDim.x;
  const int own_first = blockIdx.x * slice, own_end = min(own_first + slice, p.assignments);
  if (threadIdx.x < p.assignments) prefetch_line(p.routing.ids + threadIdx.x);
  count_assignments(p, counters, own_first);
  allocate_groups(p, counters);

#pragma unroll 1
  for (int assignment = own_first + threadIdx.x; assignment < own_end; assignment += kSortThreads) {
    const int expert = expert_of(p.routing, assignment);
    if (expert == kNone) continue;
    const uint32_t rank = atomicAdd(&counters.before[expert], 1), own = rank / p.group_rows,
                   row = rank - own * p.group_rows;
    const bool is_last = (own + 1) * p.group_rows >= counters.loads[expert];
    int32_t* entry =
        p.table + (is_last ? counters.last_groups[expert] : counters.first_groups[expert] + own) * entry_size;
    if (row == 0) entry[0] = expert;
    entry[1 + row] = assignment;
  }
  const int thread = blockIdx.x * kSortThreads + threadIdx.x, threads = gridDim.x * kSortThreads;
#pragma unroll 1
  for (int expert = thread / kWarpLanes; expert < experts; expert += threads / kWarpLanes) {
    const int rows = GroupSizes(p, counters, expert).last_rows;
#pragma unroll 1
    for (int row = rows + thread % kWarpLanes; rows > 0 && row < p.group_rows; row += kWarpLanes)
      p.table[counters.last_groups[expert] * entry_size + 1 + row] = kNone;
  }
#pragma unroll 1
  for (int i = groups_larger_than(p, counters, 0) * entry_size + thread; i < p.groups * entry_size;
       i += threads)
    p.table[i] = kNone;
}

// The sort for decoding, which is latency bound. A thread keeps Each assignments in registers, and atomics
// replace the prefix sum.
template <int Each>
__device__ inline void sort_in_one_cta(const MoeSortParams& p) {
  const int entry_size = 1 + p.group_rows;
  int *loads = &shared_at<int>(0), *first_groups = loads + p.routing.experts,
      *groups_used = first_groups + p.routing.experts;
  int experts[Each], ranks[Each];
#pragma unroll
  for (int i = 0; i < Each; ++i)
    experts[i] = expert_of(p.routing, min(i * kSortThreads + int(threadIdx.x), p.assignments - 1));
#pragma unroll 1
  for (int i = threadIdx.x; i < p.groups * entry_size; i += kSortThreads) p.table[i] = kNone;
#pragma unroll 1
  for (int i = threadIdx.x; i < p.routing.experts; i += kSortThreads) loads[i] = 0;
  if (threadIdx.x == 0) *groups_used = 0;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    const bool exists = experts[i] != kNone && i * kSortThreads + threadIdx.x < p.assignments;
    ranks[i] = exists ? atomicAdd(&loads[experts[i]], 1) : kNone;
  }
  __syncthreads();
#pragma unroll 1
  for (int expert = threadIdx.x; expert < p.routing.experts; expert += kSortThreads) {
    const uint32_t load = loads[expert];
    if (load > 0) first_groups[expert] = atomicAdd(groups_used, (load - 1) / p.group_rows + 1);
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Each; ++i) {
    if (ranks[i] == kNone) continue;
    const uint32_t group = uint32_t(ranks[i]) / p.group_rows, row = ranks[i] - group * p.group_rows;
    int32_t* entry = p.table + (first_groups[experts[i]] + group) * entry_size;
    if (row == 0) entry[0] = experts[i];
    entry[1 + row] = i * kSortThreads + threadIdx.x;
  }
}

__global__ void __launch_bounds__(kSortThreads) moe_sort(const MoeSortParams p) {
  pdl_launch_dependents();
  if (gridDim.x > 1 || p.largest_first) return sort_in_slices(p);
  if (p.assignments > kSortThreads) return sort_in_one_cta<kSortThreadAssignments>(p);
  sort_in_one_cta<1>(p);
}
