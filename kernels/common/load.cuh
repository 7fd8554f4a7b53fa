// Loads from global memory that tell the caches what to keep.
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

// Asks L2 to fetch the line that holds this byte.
__device__ inline void prefetch_line(const void* byte) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(byte));
}

// A warp asks L2 for up to 32 lines, with a lane for each.
__device__ inline void prefetch_lines(const uint8_t* first, uint32_t bytes) {
  const uint32_t own = threadIdx.x % kWarpLanes * kLineBytes;
  if (own < bytes) prefetch_line(first + own);
}

// For bytes that are read once, and should leave L1 to those that are not.
LOAD_VECTOR(load_once, ".nc.L1::no_allocate")
