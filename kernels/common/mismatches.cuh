// Comparison kernels count mismatches on the device, so that a large output is never downloaded.
#pragma once

#include "module.cuh"

// One thread's mismatches, reported once. With an atomic for each, a wholly wrong output would take minutes.
class ThreadMismatches {
 public:
  __device__ void add(int64_t index) {
    first_ = min(first_, static_cast<unsigned long long>(index));
    ++count_;
  }

  __device__ void report(Mismatches* mismatches) const {
    if (count_ == 0) return;
    atomicAdd(&mismatches->count, count_);
    atomicMin(&mismatches->first, first_);
  }

 private:
  unsigned long long count_ = 0, first_ = ~0ull;
};
