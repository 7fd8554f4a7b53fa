// What every module shares. Include it once, from the module's .cu file.
//
// Every kernel argument is a pointer or an int64_t, because one driver binding passes nothing else.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

using bf16 = __nv_bfloat16;
using f16 = __half;
using f32 = float;

// Launchers read this to learn which build the driver loaded, which the GPU's name does not tell.
#ifdef __CUDA_ARCH__
__device__ int module_arch = __CUDA_ARCH__;
#endif

#define KERNEL extern "C" __global__ void

template <class To, class From>
__device__ inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }
