#include "../weights/mxfp8.cuh"
#include "wgmma.cuh"

void list_kernels() {
  list_wgmma_kernels<MXFP8<bf16>>();
  list_wgmma_kernels<MXFP8<f16>>();
}
