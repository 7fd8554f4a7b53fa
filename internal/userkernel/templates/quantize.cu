// Packs a tensor to NVFP4.   fp4bench quantize --kernel THIS_FILE.cu
//
// Bytes are checked exactly, so the divisions must stay true divisions, in this order.
//
// fp4bench workload: quantize
// fp4bench requires: scheme == "nvfp4" && amax == "given" && recipe == "torchao"
// fp4bench entry: quantize_{dtype}
// fp4bench args: input, amax, codes, scales, global_scale, size / 16
// fp4bench block: 256
// fp4bench grid: cdiv(size / 16, 256)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdint>

// Codes 0 to 7 are 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and 8 is the sign. A tie goes to the even code.
__device__ uint64_t fp4_code(float x) {
  const float m = fabsf(x);
  const int code =
      (m > 0.25f) + (m >= 0.75f) + (m > 1.25f) + (m >= 1.75f) + (m > 2.5f) + (m >= 3.5f) + (m > 5);
  return signbit(x) ? code | 8 : code;
}

// One thread per block of 16 elements, which become 8 bytes of codes and one scale.
template <class T>
__device__ void quantize(const T* input, const float* amax, uint64_t* codes, __nv_fp8_e4m3* scales,
                         float* global_scale, int64_t blocks) {
  const int64_t block = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (block >= blocks) return;
  float global = *amax / (448 * 6);
  if (global == 0) global = 1;
  if (block == 0) *global_scale = global;

  float largest = 0;
  for (int i = 0; i < 16; ++i) largest = fmaxf(largest, fabsf(float(input[16 * block + i])));
  const __nv_fp8_e4m3 scale(fminf(fmaxf(largest / 6 / global, 1.0f / 64), 448));
  const float multiplier = 1 / global / float(scale);

  uint64_t packed = 0;
  for (int i = 0; i < 16; ++i) packed |= fp4_code(float(input[16 * block + i]) * multiplier) << (4 * i);
  codes[block] = packed;
  scales[block] = scale;
}

#define ENTRY(dtype, T)                                                                                     \
  extern "C" __global__ void quantize_##dtype(const T* input, const float* amax, uint64_t* codes,           \
                                              __nv_fp8_e4m3* scales, float* global_scale, int64_t blocks) { \
    quantize(input, amax, codes, scales, global_scale, blocks);                                             \
  }

ENTRY(bf16, __nv_bfloat16)
ENTRY(f16, __half)
ENTRY(f32, float)
