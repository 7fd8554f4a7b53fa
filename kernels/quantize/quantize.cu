// The quantize kernels, from plain to fast:
//
//   naive        one kernel a step, with intermediates in memory (naive.cuh)
//   cuda-header  one kernel (fused.cuh), rounding with cuda_fp4.h
//   tuned        the same kernel, rounding by addition (e2m1.cuh)
#include "fused.cuh"
#include "naive.cuh"

template <class T>
struct SchemeKernels {
  template <template <class> class Scheme>
  static void list() {
    instantiate(quantize_fused<Scheme, HeaderEncoder, T>, quantize_fused<Scheme, TunedEncoder, T>,
                quantize_floor<Scheme<T>::kBlock, T>);
    if constexpr (Scheme<T>::kBlock > 0)
      instantiate(naive_maxima<Scheme<T>::kBlock, T>, naive_scales<Scheme, T>, naive_apply<Scheme, T>);
  }
};

template <class T>
void list_kernels_of() {
  list_block_schemes<SchemeKernels<T>>();
  SchemeKernels<T>::template list<E2M1Scheme>();
  instantiate(find_amax<T>, naive_round<T>);
}

void list_kernels() {
  list_kernels_of<bf16>();
  list_kernels_of<f16>();
  list_kernels_of<f32>();
}
