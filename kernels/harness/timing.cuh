// The kernel that the GPU timer uses.
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

__device__ inline int64_t nanoseconds() {
  int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Blocks the stream while the host queues the timed work. The timeout is for tools that make launches
// synchronous, under which the host could never release it.
__global__ void hold_stream(const HoldStreamParams p) {
  const int64_t start = nanoseconds();
  while (*p.released == 0 && nanoseconds() - start < p.limit_ns) {
  }
}
