// Global loads and prefetches with cache hints.
#pragma once

#include "module.cuh"

// Defines a function that loads 16 bytes with these PTX qualifiers.
#define LOAD_VECTOR(name, hints)                                  \
  __device__ inline uint4 name(const uint8_t* from) {             \
    uint4 v;                                                      \
    asm volatile("ld.global" hints ".v4.b32 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)     \
                 : "l"(from));                                    \
    return v;                                                     \
  }

// Prefetches this byte's cache line into L2.
__device__ inline void prefetch_line(const void* byte) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(byte));
}

// Prefetches up to 32 cache lines into L2, one for each lane of the warp.
__device__ inline void prefetch_lines(const uint8_t* first, uint32_t bytes) {
  const uint32_t own = threadIdx.x % kWarpLanes * kLineBytes;
  if (own < bytes) prefetch_line(first + own);
}

// For data that is read once: it bypasses L1, which is left to data that is reused.
LOAD_VECTOR(load_once, ".nc.L1::no_allocate")
