// The fused FP4 kernels and their floor, with swizzled scales.
#include "fused.cuh"

template <template <class> class Scheme, class Encoder, class T>
__global__ void quantize_swizzled(const QuantizeSwizzledParams p) {
  quantize_run<Scheme<T>, Encoder, T>(p.quantize, Swizzled{p.tiles});
}

template <class T>
struct SchemeKernels {
  template <template <class> class Scheme>
  static void list() {
    instantiate(quantize_swizzled<Scheme, HeaderEncoder, T>, quantize_swizzled<Scheme, TunedEncoder, T>);
  }
};

template <class T>
void list_kernels_of() {
  list_block_schemes<SchemeKernels<T>>();
  instantiate(quantize_copy<4, T>);
}

void list_kernels() {
  list_kernels_of<bf16>();
  list_kernels_of<f16>();
  list_kernels_of<f32>();
}
