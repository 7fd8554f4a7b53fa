// Rows of bf16 to E4M3, with a scale for each block.
#pragma once

#include <cuda_fp8.h>

#include "../common/module.cuh"
#include "../common/pdl.cuh"
#include "params.cuh"

// A warp quantises one block of row blockIdx.y.
__global__ void ffn_quantise(const FFNQuantiseParams p) {
  pdl_launch_dependents();
  pdl_wait();
  const int block = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, row = blockIdx.y;
  if (block >= p.blocks_per_row) return;
  const int64_t first = (row * p.blocks_per_row + block) * kFP8Block + threadIdx.x % 32 * 4;
  const uint2 loaded = *reinterpret_cast<const uint2*>(static_cast<const bf16*>(p.x) + first);
  const float2 low = __bfloat1622float2(bit_cast<__nv_bfloat162>(loaded.x));
  const float2 high = __bfloat1622float2(bit_cast<__nv_bfloat162>(loaded.y));
  float amax = fmaxf(fmaxf(fabsf(low.x), fabsf(low.y)), fmaxf(fabsf(high.x), fabsf(high.y)));
#pragma unroll
  for (int lanes = 16; lanes > 0; lanes /= 2) amax = fmaxf(amax, __shfl_xor_sync(~0u, amax, lanes));
  const float scale = fmaxf(amax / 448, 1e-12f);
  *reinterpret_cast<uint32_t*>(p.values + first) =
      __nv_fp8x4_e4m3(float4{low.x / scale, low.y / scale, high.x / scale, high.y / scale}).__x;
  if (threadIdx.x % 32 == 0) p.scales[row * p.row_stride + block * p.block_stride] = scale;
}
