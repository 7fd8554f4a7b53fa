#include "../weights/unquantised.cuh"
#include "kernels.cuh"

void list_kernels() {
  list_format_kernels<Unquantised<bf16>>();
  list_format_kernels<Unquantised<f16>>();
  instantiate(repack<Unquantised<bf16>>, repack<Unquantised<f16>>);  // gemv's modules have the other formats'
}
