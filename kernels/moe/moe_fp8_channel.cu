#include "../weights/fp8.cuh"
#include "kernels.cuh"

void list_kernels() {
  list_format_kernels<FP8Channel<bf16>>();
  list_format_kernels<FP8Channel<f16>>();
}
