#include "../weights/mxfp8.cuh"
#include "wgmma.cuh"

#if __CUDA_ARCH__ == 900
// With all four runs in flight, three n8 tiles spill.
template <>
constexpr int DirectFragments<MXFP8<bf16>, 1, 3>::kEarlyRuns = 3;
template <>
constexpr int DirectFragments<MXFP8<f16>, 1, 3>::kEarlyRuns = 3;
#endif

void list_kernels() {
  list_wgmma_kernels<MXFP8<bf16>>();
  list_wgmma_kernels<MXFP8<f16>>();
}
