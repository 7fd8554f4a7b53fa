// What every module shares. A module is one .cu file, and each of its kernels takes one parameter struct.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

#include "params.cuh"

using bf16 = __nv_bfloat16;
using f16 = __half;
using f32 = float;

// The host reads this to learn which build the driver loaded, which the GPU's name does not tell.
#ifdef __CUDA_ARCH__
__device__ int module_arch = __CUDA_ARCH__;
#endif

// nvcc emits only the kernel template instances that host code names. Each module names them in
// list_kernels(), which never runs.
template <class... Kernels>
void instantiate(Kernels...) {}

template <class To, class From>
__device__ inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__device__ inline int64_t grid_thread() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

// Returns value through an identity shuffle, so that the compiler can neither defer computing it nor
// rematerialise it in every iteration of a loop.
__device__ inline uint32_t materialize(uint32_t value) { return __shfl_xor_sync(~0u, value, 0); }
