#include "dense.cuh"
#include "grouped.cuh"
#include "mxfp4.cuh"

void list_kernels() {
#if __CUDA_ARCH__ == 900
  list_dense_kernels<MXFP4AsFP8<bf16>>();
  list_dense_kernels<MXFP4AsFP8<f16>>();
  list_grouped_kernels<MXFP4AsFP8<bf16>>();
  list_grouped_kernels<MXFP4AsFP8<f16>>();
#endif
}
