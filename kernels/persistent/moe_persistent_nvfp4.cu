#include "../weights/fp4.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<NVFP4<bf16>>();
  list_persistent_kernels<NVFP4<f16>>();
}
