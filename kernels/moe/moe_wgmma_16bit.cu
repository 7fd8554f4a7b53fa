#include "../weights/unquantised.cuh"
#include "wgmma.cuh"

void list_kernels() {
  list_wgmma_kernels<Unquantised<bf16>>();
  list_wgmma_kernels<Unquantised<f16>>();
}
