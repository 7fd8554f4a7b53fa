#include "dense.cuh"
#include "grouped.cuh"

void list_kernels() {
#if __CUDA_ARCH__ == 900
  list_dense_kernels<FP8Channels>();
  list_dense_kernels<FP8ChannelsPromoted>();
  list_grouped_kernels<FP8Channels>();
#endif
}
