// output[batch, n] = a[batch, k] * W, for integer weights.   fp4bench gemv --kernel THIS_FILE.cu
//
// W[row, column] = scales[g, column] * (q[row, column] - z[g, column]), where g = row / group.
// qweight holds q and qzeros holds z, 32 / bits consecutive rows to a word, low bits first.
//
// fp4bench workload: gemv
// fp4bench requires: weights == "int2" || weights == "int4" || weights == "int8"
// fp4bench entry: gemv_{dtype}
// fp4bench args: a, qweight, scales, qzeros, output, k, n, group, bits
// fp4bench block: 32, 16
// fp4bench grid: cdiv(n, 32), batch
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

constexpr int kColumns = 32, kSlices = 16;

__device__ int field(const uint32_t* words, int row, int column, int64_t n, int bits) {
  const int bit = row * bits;
  return (words[bit / 32 * n + column] >> (bit % 32)) & ((1 << bits) - 1);
}

// A block computes 32 columns of one batch row. Its 16 warps split K, and reduce through shared memory.
template <class T>
__device__ void gemv(const T* a, const uint32_t* qweight, const T* scales, const uint32_t* qzeros, T* output,
                     int k, int64_t n, int group, int bits) {
  __shared__ float sums[kSlices][kColumns];
  const int column = blockIdx.x * kColumns + threadIdx.x;
  float sum = 0;
  for (int row = threadIdx.y; row < k && column < n; row += kSlices) {
    const int g = row / group;
    const int level = field(qweight, row, column, n, bits) - field(qzeros, g, column, n, bits);
    sum += float(a[blockIdx.y * k + row]) * (level * float(scales[g * n + column]));
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || column >= n) return;
  for (int slice = 1; slice < kSlices; ++slice) sum += sums[slice][threadIdx.x];
  output[blockIdx.y * n + column] = T(sum);
}

#define ENTRY(dtype, T)                                                                                   \
  extern "C" __global__ void gemv_##dtype(const T* a, const uint32_t* qweight, const T* scales,           \
                                          const uint32_t* qzeros, T* output, int k, int64_t n, int group, \
                                          int bits) {                                                     \
    gemv(a, qweight, scales, qzeros, output, k, n, group, bits);                                          \
  }

ENTRY(f16, __half)
ENTRY(bf16, __nv_bfloat16)
