// A counting sort of the assignments into groups. The order of an expert's rows, and with one CTA that of the
// experts, depends on the atomics, but changes no result.
#pragma once

#include "../common/load.cuh"
#include "../common/pdl.cuh"
#include "../common/shared.cuh"
#include "routing.cuh"

// Each has an entry for each expert. `before` counts the assignments before this CTA's slice, and `rest` the
// others. next_rows ends with the number of groups in use.
struct SortCounters {
  int *before, *rest, *next_rows;
};

__device__ inline void count_assignments(const MoeSortParams& p, SortCounters counters, int own_first) {
  constexpr int kInFlight = 8;
  for (int expert = threadIdx.x; expert < p.routing.experts; expert += kSortThreads)
    counters.before[expert] = counters.rest[expert] = 0;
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
        atomicAdd(&(assignment < own_first ? counters.before : counters.rest)[experts[i]], 1);
    }
  }
  __syncthreads();
}

// Gives each expert its groups, in the experts' order. The CTAs share the writing of their headers and
// padding.
__device__ inline void allocate_groups(const MoeSortParams& p, SortCounters counters) {
  const int lane = threadIdx.x % kWarpLanes, experts = p.routing.experts, entry_size = 1 + p.group_rows;
  const auto load_of = [&](int expert) {
    return expert < experts ? counters.before[expert] + counters.rest[expert] : 0;
  };
  const auto groups_of = [&](int expert) {
    return int(uint32_t(load_of(expert) + p.group_rows - 1) / p.group_rows);
  };
#pragma unroll 1
  for (int expert = threadIdx.x; expert - lane < experts; expert += kSortThreads) {
    // A prefix sum. Each warp adds up the earlier warps' experts for itself, which saves a barrier.
    const int groups = groups_of(expert);
    int earlier = 0, end = groups;
    for (int other = lane; other < expert; other += kWarpLanes) earlier += groups_of(other);
#pragma unroll
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      earlier += __shfl_xor_sync(~0u, earlier, distance);
      const int below = __shfl_up_sync(~0u, end, distance);
      if (lane >= distance) end += below;
    }
    if (expert >= experts) break;
    end += earlier;
    counters.next_rows[expert] = (end - groups) * p.group_rows + counters.before[expert];
    if (expert == experts - 1) counters.next_rows[experts] = end;
#pragma unroll 1
    for (int group = end - groups + blockIdx.x; group < end; group += gridDim.x)
      p.table[group * entry_size] = expert;
    const int padding = groups * p.group_rows - load_of(expert);
#pragma unroll 1
    for (int i = blockIdx.x; i < padding; i += gridDim.x) p.table[end * entry_size - 1 - i] = kNone;
  }
  __syncthreads();
}

// CTAs do not communicate: each counts all the assignments, derives the same layout of the table, and places
// its own slice.
__device__ inline void sort_in_slices(const MoeSortParams& p) {
  const int experts = p.routing.experts, entry_size = 1 + p.group_rows;
  int* first_counter = &shared_at<int>(0);
  const SortCounters counters{first_counter, first_counter + experts, first_counter + 2 * experts};
  const int slice = (p.assignments + gridDim.x - 1) / gridDim.x;
  const int own_first = blockIdx.x * slice, own_end = min(own_first + slice, p.assignments);
  if (threadIdx.x < p.assignments) prefetch_line(p.routing.ids + threadIdx.x);
  count_assignments(p, counters, own_first);
  allocate_groups(p, counters);

#pragma unroll 1
  for (int assignment = own_first + threadIdx.x; assignment < own_end; assignment += kSortThreads) {
    const int expert = expert_of(p.routing, assignment);
    if (expert == kNone) continue;
    const uint32_t row = atomicAdd(&counters.next_rows[expert], 1);
    p.table[row + row / p.group_rows + 1] = assignment;
  }
#pragma unroll 1
  for (int i = counters.next_rows[experts] * entry_size + blockIdx.x * kSortThreads + threadIdx.x;
       i < p.groups * entry_size; i += gridDim.x * kSortThreads)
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
  if (gridDim.x > 1) return sort_in_slices(p);
  if (p.assignments > kSortThreads) return sort_in_one_cta<kSortThreadAssignments>(p);
  sort_in_one_cta<1>(p);
}
