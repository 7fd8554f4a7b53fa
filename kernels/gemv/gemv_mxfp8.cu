#include "../weights/mxfp8.cuh"
#include "atomic.cuh"
#include "kernels.cuh"
#include "split.cuh"

void list_kernels() {
  list_format_kernels<MXFP8<bf16>>();
  list_format_kernels<MXFP8<f16>>();
  list_split_kernels<MXFP8<bf16>>();
  list_split_kernels<MXFP8<f16>>();
  // gemv_baselines has no room for these. With a K tile of 64, gemv_atomic spills on some GPUs.
  instantiate(dequantise<MXFP8Source, bf16>, gemv_atomic<MXFP8Source, bf16, 32>);
  instantiate(dequantise<MXFP8Source, f16>, gemv_atomic<MXFP8Source, f16, 32>);
}
