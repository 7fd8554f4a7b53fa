#include "../weights/fp8.cuh"
#include "atomic.cuh"
#include "kernels.cuh"
#include "split.cuh"

void list_kernels() {
  list_format_kernels<FP8Channel<bf16>>();
  list_format_kernels<FP8Channel<f16>>();
  list_split_kernels<FP8Channel<bf16>>();
  list_split_kernels<FP8Channel<f16>>();
  // gemv_baselines has no room for these. With a K tile of 32, gemv_atomic spills on some GPUs.
  instantiate(dequantise<FP8ChannelSource, bf16>, gemv_atomic<FP8ChannelSource, bf16, 64>);
  instantiate(dequantise<FP8ChannelSource, f16>, gemv_atomic<FP8ChannelSource, f16, 64>);
}
