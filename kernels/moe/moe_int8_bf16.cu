#include "../weights/integer.cuh"
#include "kernels.cuh"

void list_kernels() {
  list_format_kernels<Integer<bf16, 8, 1>>();
  list_format_kernels<Integer<bf16, 8, 2>>();
  list_format_kernels<Integer<bf16, 8, 4>>();
}
