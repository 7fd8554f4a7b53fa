#include "../weights/integer.cuh"
#include "persistent.cuh"

void list_kernels() {
  list_persistent_kernels<Integer<bf16, 4, 1>>();
  list_persistent_kernels<Integer<f16, 4, 1>>();
}
