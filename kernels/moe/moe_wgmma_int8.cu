#include "../weights/integer.cuh"
#include "wgmma.cuh"

void list_kernels() {
  list_wgmma_kernels<Integer<bf16, 8, 1>>();
  list_wgmma_kernels<Integer<bf16, 8, 2>>();
  list_wgmma_kernels<Integer<bf16, 8, 4>>();
  list_wgmma_kernels<Integer<f16, 8, 1>>();
  list_wgmma_kernels<Integer<f16, 8, 2>>();
  list_wgmma_kernels<Integer<f16, 8, 4>>();
}
