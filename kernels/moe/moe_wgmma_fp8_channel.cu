#include "../weights/fp8.cuh"
#include "wgmma.cuh"

void list_kernels() {
  list_wgmma_kernels<FP8Channel<bf16>>();
  list_wgmma_kernels<FP8Channel<f16>>();
}
