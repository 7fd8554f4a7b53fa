// Kernels that timing and checking need, whatever the workload.
#pragma once

#include "tally.cuh"

__device__ inline int64_t nanoseconds() {
  int64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Holds the stream while the host queues the timed work. The time limit ends it under tools that
// make launches synchronous, where the host never gets to release it.
KERNEL hold_stream(const volatile uint32_t* released, int64_t limit_ns) {
  const int64_t start = nanoseconds();
  while (*released == 0 && nanoseconds() - start < limit_ns) {
  }
}

KERNEL compare_bytes(const uint8_t* a, const uint8_t* b, int64_t bytes, Tally* tally) {
  ThreadTally found;
  for (int64_t start = grid_thread() * 16; start < bytes; start += grid_threads() * 16) {
    if (start + 16 <= bytes) {
      const uint4 x = *reinterpret_cast<const uint4*>(a + start);
      const uint4 y = *reinterpret_cast<const uint4*>(b + start);
      if (x.x == y.x && x.y == y.y && x.z == y.z && x.w == y.w) continue;
    }
    for (int64_t i = start; i < min(start + 16, bytes); ++i) {
      if (a[i] != b[i]) found.add(i);
    }
  }
  found.report(tally);
}
