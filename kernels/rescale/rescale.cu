// The epilogue that cuBLASLt's INT8 GEMM lacks: accumulator * row scale * column scale.
// blockIdx.x is the row.
#include "../common/module.cuh"
#include "../common/pdl.cuh"
#include "params.cuh"

template <class T>
__global__ void rescale(const RescaleParams p) {
  struct alignas(kRescaleThreadColumns * sizeof(T)) Columns {
    T values[kRescaleThreadColumns];
  };
  const int vector = blockIdx.y * blockDim.x + threadIdx.x, vectors = p.n / kRescaleThreadColumns;
  if (vector >= vectors) return;
  Columns columns = static_cast<const Columns*>(p.column_scales)[vector];
  pdl_wait();
  const int64_t at = int64_t{blockIdx.x} * vectors + vector;
  const int4 loaded = __ldcg(reinterpret_cast<const int4*>(p.accumulators) + at);
  const int accumulators[] = {loaded.x, loaded.y, loaded.z, loaded.w};
  const float row_scale = __ldcg(p.row_scales + blockIdx.x);
#pragma unroll
  for (int i = 0; i < kRescaleThreadColumns; ++i)
    columns.values[i] = T(accumulators[i] * float(columns.values[i]) * row_scale);
  static_cast<Columns*>(p.output)[at] = columns;
}

void list_kernels() { instantiate(rescale<f16>, rescale<bf16>); }
