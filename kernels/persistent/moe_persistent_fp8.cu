#include "../weights/fp8.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<FP8<bf16>>();
  list_persistent_kernels<FP8<f16>>();
}
