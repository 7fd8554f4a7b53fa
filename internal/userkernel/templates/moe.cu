// output[token] = the sum over its experts of weight * down(silu(gate) * up).
//   fp4bench moe --kernel THIS_FILE.cu
//
// Each projection has gemv's qweight, scales and qzeros, stacked by expert. An expert id of -1 is skipped.
//
// fp4bench workload: moe
// fp4bench requires: weights == "int4" && activation == "silu" && swiglu_limit == 0 && hidden + inter <= 12288
// fp4bench entry: moe_{dtype}
// fp4bench args: x, expert_ids, expert_weights, gate_qweight, gate_scales, gate_qzeros, up_qweight, up_scales, up_qzeros, down_qweight, down_scales, down_qzeros, output, top_k, hidden, inter, group
// fp4bench block: 1024
// fp4bench grid: tokens
// fp4bench shared: 4 * (hidden + inter)
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

template <class T>
struct Projection {
  const uint32_t* qweight;
  const T* scales;
  const uint32_t* qzeros;
  int k, n, group;

  // words is [experts, cdiv(rows, 8), n], with eight rows packed in each word.
  __device__ int nibble(const uint32_t* words, int rows, int64_t expert, int row, int column) const {
    return words[(expert * ((rows + 7) / 8) + row / 8) * n + column] >> row % 8 * 4 & 15;
  }

  template <class Input>
  __device__ float dot(const Input* input, int64_t expert, int column) const {
    const int groups = (k + group - 1) / group;
    float sum = 0;
    for (int row = 0; row < k; ++row) {
      const int g = row / group;
      const int level = nibble(qweight, k, expert, row, column) - nibble(qzeros, groups, expert, g, column);
      sum += float(input[row]) * (level * float(scales[(expert * groups + g) * n + column]));
    }
    return sum;
  }
};

// One block per token, looping over its top_k experts.
template <class T>
__device__ void moe(const T* x, const int* ids, const float* weights, Projection<T> gate, Projection<T> up,
                    Projection<T> down, T* output, int top_k) {
  extern __shared__ float sums[];
  const int64_t token = blockIdx.x, hidden = down.n;
  float* gated = sums + hidden;
  for (int i = threadIdx.x; i < hidden; i += blockDim.x) sums[i] = 0;
  for (int64_t assignment = token * top_k; assignment < (token + 1) * top_k; ++assignment) {
    const int expert = ids[assignment];
    if (expert < 0) continue;
    for (int i = threadIdx.x; i < gate.n; i += blockDim.x) {
      const float g = gate.dot(x + token * hidden, expert, i);
      gated[i] = g / (1 + expf(-g)) * up.dot(x + token * hidden, expert, i);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < hidden; i += blockDim.x)
      sums[i] += weights[assignment] * down.dot(gated, expert, i);
    __syncthreads();
  }
  for (int i = threadIdx.x; i < hidden; i += blockDim.x) output[token * hidden + i] = T(sums[i]);
}

#define TENSORS(name, T) const uint32_t *name##_qweight, const T *name##_scales, const uint32_t *name##_qzeros
#define PROJECTION(name, k, n) {name##_qweight, name##_scales, name##_qzeros, k, n, group}
#define ENTRY(dtype, T)                                                                               \
  extern "C" __global__ void __launch_bounds__(1024)                                                  \
      moe_##dtype(const T* x, const int* ids, const float* weights, TENSORS(gate, T), TENSORS(up, T), \
                  TENSORS(down, T), T* output, int top_k, int hidden, int inter, int group) {         \
    moe<T>(x, ids, weights, PROJECTION(gate, hidden, inter), PROJECTION(up, hidden, inter),           \
           PROJECTION(down, inter, hidden), output, top_k);                                           \
  }

ENTRY(f16, __half)
ENTRY(bf16, __nv_bfloat16)
