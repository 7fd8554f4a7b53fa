#include "../weights/integer.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<Integer<bf16, 4, 1>>();
  list_persistent_kernels<Integer<bf16, 4, 2>>();
  list_persistent_kernels<Integer<bf16, 4, 4>>();
  list_persistent_kernels<Integer<f16, 4, 1>>();
  list_persistent_kernels<Integer<f16, 4, 2>>();
  list_persistent_kernels<Integer<f16, 4, 4>>();
}
