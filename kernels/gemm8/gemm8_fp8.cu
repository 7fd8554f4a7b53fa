#include "dense.cuh"
#include "grouped.cuh"

void list_kernels() {
#if __CUDA_ARCH__ == 900
  list_dense_kernels<FP8Blocks>();
  instantiate(gemm8_dense<FP8BlocksSwapped, 8>, gemm8_dense<FP8BlocksSwapped, 16>,
              gemm8_dense<FP8BlocksSwapped, 32>);
  list_grouped_kernels<FP8Blocks>();
#endif
}
