// The FFN kernels for many rows on Hopper. On other GPUs this module is empty.
#include "wgmma.cuh"

void list_kernels() {
#if __CUDA_ARCH__ == 900
  instantiate(ffn_wgmma<1>, ffn_wgmma<2>, ffn_wgmma<3>, ffn_wgmma<4>, ffn_wgmma<kMaxChunks>);
#endif
}
