// A strided batch of equal buffers ("pieces"), such as one tensor's copy for each pass of a sample.
#pragma once

#include <cstdint>

struct Pieces {
  uint8_t* first;
  int64_t stride;
};

#ifdef __CUDACC__
template <class T = uint8_t>
__device__ inline T* piece(Pieces all, int64_t index) {
  return reinterpret_cast<T*>(all.first + index * all.stride);
}
#endif
