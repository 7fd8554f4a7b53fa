#include "../weights/mxfp8.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<MXFP8<bf16>>();
  list_persistent_kernels<MXFP8<f16>>();
}
