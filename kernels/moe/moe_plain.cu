// The MoE kernels that read no weights. kernels.cuh defines the terms.
#include "../common/pdl.cuh"
#include "glu.cuh"
#include "routing.cuh"
#include "rows.cuh"
#include "sort.cuh"

// blockIdx.x is the assignment. Gate and up are zero past the last column, and so is their product.
template <class T>
__global__ void moe_activate(const MoeActivateParams p) {
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (column >= p.output.pitch || expert_of(p.routing, blockIdx.x) == kNone) return;
  const float gate = row_of<T>(p.gate, blockIdx.x)[column], up = row_of<T>(p.up, blockIdx.x)[column];
  row_of<T>(p.output, blockIdx.x)[column] =
      T(p.glu.activation == kSquaredReLU ? squared_relu(up) : gated_product(gate, up, p.glu));
}

// blockIdx.x is the token. The loads of up to kAtOnce assignments are in flight together.
template <class T>
__global__ void moe_sum(const MoeSumParams p) {
  constexpr int kColumns = kVectorBytes / sizeof(T), kAtOnce = 8;
  struct alignas(kVectorBytes) Vector {
    T values[kColumns];
  };
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * kColumns;
  const int end = (blockIdx.x + 1) * p.routing.top_k;
  if (column >= p.hidden) return;

  float acc[kColumns] = {};
  for (int first = end - p.routing.top_k; first < end; first += kAtOnce) {
    float weights[kAtOnce];
    bool chosen[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int assignment = min(first + i, end - 1);
      weights[i] = p.routing.weights[assignment];
      chosen[i] = expert_of(p.routing, assignment) != kNone && first + i < end;
    }
    pdl_wait();
    uint4 results[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (chosen[i]) results[i] = *reinterpret_cast<const uint4*>(row_of<T>(p.results, first + i) + column);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce * kColumns; ++i) {
      const int slot = i / kColumns, own = i % kColumns;
      if (chosen[slot]) acc[own] += weights[slot] * float(bit_cast<Vector>(results[slot]).values[own]);
    }
  }

  T* output = static_cast<T*>(p.output) + int64_t{blockIdx.x} * p.hidden + column;
  Vector rounded;
#pragma unroll
  for (int i = 0; i < kColumns; ++i) rounded.values[i] = T(acc[i]);
  if (p.hidden % kColumns == 0) {
    *reinterpret_cast<uint4*>(output) = bit_cast<uint4>(rounded);
    return;
  }
#pragma unroll
  for (int i = 0; i < kColumns; ++i) {
    if (column + i < p.hidden) output[i] = rounded.values[i];
  }
}

void list_kernels() { instantiate(moe_activate<f16>, moe_activate<bf16>, moe_sum<f16>, moe_sum<bf16>); }
