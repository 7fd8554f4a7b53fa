#include "dense.cuh"
#include "grouped.cuh"

// For Int4RoundedToFP8: the largest power of two that keeps a column's weights within E4M3's range.
template <class T>
__global__ void column_scales(const ColumnScalesParams p) {
  constexpr int kBinade = 3, kMostShift = 120;  // 15 * 2^(kBinade + 1) is below 448
  const IntegerSource<T, 4> w{p.from};
  const int64_t column = grid_thread();
  if (column >= p.columns) return;
  float largest = 0;
  for (int64_t g = 0; g * w.group < w.k; ++g)
    largest = fmaxf(largest, fabsf(w.scale(g, min(column, w.n - 1))));
  const int shift = kBinade - ((__float_as_int(largest) >> 23) - 127);
  p.column_scales[column] = __int_as_float((127 + max(min(shift, kMostShift), -kMostShift)) << 23);
}

void list_kernels() {
#if __CUDA_ARCH__ == 900
  list_dense_kernels<Int4AsFP8>();
  list_grouped_kernels<Int4AsFP8>();
  list_dense_kernels<Int4RoundedToFP8>();
#endif
  instantiate(column_scales<f16>, column_scales<bf16>);
}
