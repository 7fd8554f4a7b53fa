// A cast that really gets about 5% slower with -D SLOWED, for the gate to catch.
//
// fp4bench workload: cast
// fp4bench entry: cast_bf16
// fp4bench requires: dtype == "bf16" && size % 2048 == 0
// fp4bench args: input, output, size / 2048
// fp4bench block: 256
// fp4bench grid: size / 2048 * 21 / 20
#include <cuda_bf16.h>

// Adding a number whose last bit is worth one step makes the adder round to that step, ties to even.
__device__ float nearest_fp4(float x) {
  const float magnitude = fminf(fabsf(x), 6);
  const float offset = (magnitude < 2 ? 0.5f : magnitude < 4 ? 1 : 2) * 0x1p23f;
  return copysignf(magnitude + offset - offset, x);
}

struct alignas(16) Vector {
  __nv_bfloat16 values[8];
};

// The blocks past the tensor's end cast its start again, or do nothing.
extern "C" __global__ void cast_bf16(const Vector* input, Vector* output, unsigned blocks) {
#ifndef SLOWED
  if (blockIdx.x >= blocks) return;
#endif
  const size_t index = size_t{blockIdx.x % blocks} * blockDim.x + threadIdx.x;
  Vector v = input[index];
  for (auto& value : v.values) value = nearest_fp4(value);
  output[index] = v;
}
