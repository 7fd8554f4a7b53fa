#include "../weights/integer.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<Integer<bf16, 8, 1>>();
  list_persistent_kernels<Integer<bf16, 8, 2>>();
  list_persistent_kernels<Integer<bf16, 8, 4>>();
  list_persistent_kernels<Integer<f16, 8, 1>>();
  list_persistent_kernels<Integer<f16, 8, 2>>();
  list_persistent_kernels<Integer<f16, 8, 4>>();
}
