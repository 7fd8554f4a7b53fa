// The quantize kernels, from plain to fast:
//
//   naive        one kernel a step, with intermediates in memory (naive.cuh)
//   cuda-header  one kernel (fused.cuh), rounding with cuda_fp4.h
//   tuned        the same kernel, rounding by addition (e2m1.cuh)
#include "fused.cuh"
#include "naive.cuh"

template <template <class> class Scheme, class T>
void list_scheme_kernels() {
  instantiate(quantize_fused<Scheme, HeaderEncoder, T>, quantize_fused<Scheme, TunedEncoder, T>,
              quantize_floor<Scheme<T>::kBlock, T>);
  if constexpr (Scheme<T>::kBlock > 0)
    instantiate(naive_maxima<Scheme<T>::kBlock, T>, naive_scales<Scheme, T>, naive_apply<Scheme, T>);
}

template <class T>
void list_kernels_of() {
  list_scheme_kernels<TorchaoNVFP4Scheme, T>();
  list_scheme_kernels<TorchaoMXFP4Scheme, T>();
  list_scheme_kernels<CompressedTensorsNVFP4Scheme, T>();
  list_scheme_kernels<CompressedTensorsMXFP4Scheme, T>();
  list_scheme_kernels<ModelOptNVFP4Scheme, T>();
  list_scheme_kernels<ModelOptMXFP4Scheme, T>();
  list_scheme_kernels<E2M1Scheme, T>();
  instantiate(find_amax<T>, naive_round<T>);
}

void list_kernels() {
  list_kernels_of<bf16>();
  list_kernels_of<f16>();
  list_kernels_of<f32>();
}
