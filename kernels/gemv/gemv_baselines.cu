// The GEMV kernels that read the weights' source layouts.
#include "atomic.cuh"

template <class Source, class T>
void list_source_kernels() {
  instantiate(dequantise<Source, T>, gemv_atomic<Source, T, 32>, gemv_atomic<Source, T, 64>);
}

template <class T>
void list_kernels_of() {
  list_source_kernels<IntegerSource<T, 2>, T>();
  list_source_kernels<IntegerSource<T, 4>, T>();
  list_source_kernels<IntegerSource<T, 8>, T>();
  list_source_kernels<NVFP4Source, T>();
  list_source_kernels<MXFP4Source, T>();
  list_source_kernels<FP8Source, T>();
}

void list_kernels() {
  list_kernels_of<f16>();
  list_kernels_of<bf16>();
}
