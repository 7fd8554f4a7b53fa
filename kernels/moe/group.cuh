// Maps a CTA to its group.
#pragma once

#include "../common/pdl.cuh"
#include "routing.cuh"
#include "rows.cuh"

__device__ inline uint32_t group_index(const MoeGroupedParams& p) {
  return p.order.across_groups ? blockIdx.x % p.order.run : blockIdx.x / p.order.run;
}

__device__ inline uint32_t block_in_group(const MoeGroupedParams& p) {
  return p.order.across_groups ? blockIdx.x / p.order.run : blockIdx.x % p.order.run;
}

template <int GroupRows>
struct Group {
  const MoeGroupedParams& p;
  const uint32_t index;

  // Waits for the sort to finish the table. Only then may the next kernel launch, as it reads the table
  // before its own PDL wait.
  __device__ static Group once_sorted(const MoeGroupedParams& p) {
    const uint32_t index = group_index(p);
    if (p.table && !p.table_is_ready) pdl_wait();
    pdl_launch_dependents();
    return {p, index};
  }

  __device__ const int32_t* entry() const { return p.table + int64_t{index} * (1 + GroupRows); }
  __device__ int expert() const { return p.table ? entry()[0] : expert_of(p.routing, index); }

  __device__ int assignment(int row) const {
    if (p.table) return entry()[1 + row];
    return row == 0 ? static_cast<int>(index) : kNone;
  }
};
