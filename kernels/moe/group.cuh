// The group of block blockIdx.x.
#pragma once

#include "../common/overlap.cuh"
#include "routing.cuh"
#include "rows.cuh"

template <int GroupRows>
struct Group {
  const MoeGroupedParams& p;

  // Waits until the table can be read. Only then may the next kernel start, as it reads the table at once.
  __device__ static Group once_sorted(const MoeGroupedParams& p) {
    if (p.table && !p.table_is_ready) wait_for_previous_kernel();
    allow_next_kernel();
    return {p};
  }

  __device__ const int32_t* entry() const { return p.table + int64_t{blockIdx.x} * (1 + GroupRows); }
  __device__ int expert() const { return p.table ? entry()[0] : expert_of(p.routing, blockIdx.x); }

  __device__ int assignment(int row) const {
    if (p.table) return entry()[1 + row];
    return row == 0 ? static_cast<int>(blockIdx.x) : kNone;
  }
};
