// output[m, inter] = silu(gate) * up, in block-scaled FP8.   fp4bench ffn --kernel THIS_FILE.cu
//
// a is [m, hidden], with a scale for each 128 elements of a row. w is [2 * inter, hidden], gate rows
// and then up rows, with a scale for each block of 128 x 128.
//
// fp4bench workload: ffn
// fp4bench requires: stage == "gate-up" && activation == "silu"
// fp4bench entry: gate_up
// fp4bench args: a, a_scales, w, w_scales, output, hidden, inter
// fp4bench block: 32, 8
// fp4bench grid: inter / 8, m
#include <cuda_bf16.h>
#include <cuda_fp8.h>

#include <cstdint>

using Four = __nv_fp8x4_e4m3;

// A warp's dot product of one row of a and one row of w, rounded to bf16.
__device__ float project(const Four* a, const float* a_scales, const Four* w, const float* w_scales,
                         int64_t row, int64_t w_row, int blocks) {
  float sum = 0;
  for (int block = 0; block < blocks; ++block) {
    const float4 x = float4(a[(row * blocks + block) * 32 + threadIdx.x]);
    const float4 y = float4(w[(w_row * blocks + block) * 32 + threadIdx.x]);
    const float scale = a_scales[row * blocks + block] * w_scales[w_row / 128 * blocks + block];
    sum += (x.x * y.x + x.y * y.y + x.z * y.z + x.w * y.w) * scale;
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  return float(__nv_bfloat16(sum));
}

// One warp per output element.
extern "C" __global__ void gate_up(const Four* a, const float* a_scales, const Four* w, const float* w_scales,
                                   __nv_bfloat16* output, int hidden, int inter) {
  const int row = blockIdx.y, column = blockIdx.x * blockDim.y + threadIdx.y;
  const float gate = project(a, a_scales, w, w_scales, row, column, hidden / 128);
  const float up = project(a, a_scales, w, w_scales, row, inter + column, hidden / 128);
  if (threadIdx.x == 0) output[row * inter + column] = __nv_bfloat16(gate / (1 + expf(-gate)) * up);
}
