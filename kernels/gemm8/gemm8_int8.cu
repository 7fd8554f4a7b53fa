#include "dense.cuh"
#include "grouped.cuh"

void list_kernels() {
#if __CUDA_ARCH__ == 900
  list_dense_kernels<Int8Channels>();
  list_dense_kernels<Int4AsInt8>();
  list_grouped_kernels<Int4AsInt8>();
#endif
}
