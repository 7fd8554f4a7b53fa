#include "../weights/mxfp8.cuh"
#include "kernels.cuh"

void list_kernels() {
  list_format_kernels<MXFP8<bf16>>();
  list_format_kernels<MXFP8<f16>>();
}
