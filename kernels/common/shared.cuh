// A CTA's dynamic shared memory, addressed by offset.
#pragma once

#include "module.cuh"

extern __shared__ __align__(128) uint8_t shared_bytes[];

__device__ inline uint32_t shared_address(uint32_t offset) {
  return __cvta_generic_to_shared(shared_bytes) + offset;
}

template <class T>
__device__ inline T& shared_at(uint32_t offset) {
  return *reinterpret_cast<T*>(shared_bytes + offset);
}

// One 16-byte load. In plain C++ the compiler loses the offset's alignment, and emits four.
__device__ inline uint4 shared_vector(uint32_t offset) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(shared_address(offset))
               : "memory");
  return v;
}
