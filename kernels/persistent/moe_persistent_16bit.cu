#include "../weights/unquantised.cuh"
#include "grouped.cuh"

void list_kernels() {
  list_persistent_kernels<Unquantised<bf16>>();
  list_persistent_kernels<Unquantised<f16>>();
}
