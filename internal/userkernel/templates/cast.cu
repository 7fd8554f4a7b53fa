// Rounds each element to the nearest FP4 (E2M1) value.   fp4bench cast --kernel THIS_FILE.cu
//
// fp4bench workload: cast
// fp4bench entry: cast_{dtype}
// fp4bench args: input, output, size
// fp4bench block: 256
// fp4bench grid: cdiv(size, 256)
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

// The values are 0, 0.5, 1, 1.5, 2, 3, 4 and 6. rintf rounds ties to even.
__device__ float round_to_fp4(float x) {
  const float magnitude = fminf(fabsf(x), 6);
  const float step = magnitude < 2 ? 0.5f : magnitude < 4 ? 1 : 2;
  return copysignf(rintf(magnitude / step) * step, x);
}

template <class T>
__device__ void cast(const T* input, T* output, int64_t size) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < size) output[i] = T(round_to_fp4(float(input[i])));
}

#define ENTRY(dtype, T)                                                              \
  extern "C" __global__ void cast_##dtype(const T* input, T* output, int64_t size) { \
    cast(input, output, size);                                                       \
  }

ENTRY(bf16, __nv_bfloat16)
ENTRY(f16, __half)
ENTRY(f32, float)
