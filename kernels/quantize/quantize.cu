// The quantize kernels, from plain to fast:
//
//   naive        one kernel a step, with intermediates in memory (naive.cuh)
//   cuda_header  one kernel (fused.cuh), rounding with cuda_fp4.h
//   tuned        the same kernel, rounding by addition (e2m1.cuh)
#include "fused.cuh"
#include "naive.cuh"

#define FUSED_KERNEL(variant, Encoder, Scheme, T)                                                     \
  KERNEL variant##_##Scheme##_##T(const T* input, const float* amax, uint8_t* codes, uint8_t* scales, \
                                  float* global_scale, int64_t count, int64_t backwards) {            \
    quantize<Scheme, Encoder>(input, amax, codes, scales, global_scale, count, backwards);            \
  }

#define SCHEME_KERNELS(Scheme, T)                                                             \
  FUSED_KERNEL(cuda_header, CudaHeader, Scheme, T)                                            \
  FUSED_KERNEL(tuned, Tuned, Scheme, T)                                                       \
  KERNEL floor_##Scheme##_##T(const T* input, uint8_t* codes, uint8_t* scales, int64_t count, \
                              int64_t backwards) {                                            \
    move_bytes<Scheme>(input, codes, scales, count, backwards);                               \
  }

#define BLOCK_SCHEME_KERNELS(Scheme, T)                                                         \
  SCHEME_KERNELS(Scheme, T)                                                                     \
  KERNEL naive_maxima_##Scheme##_##T(const T* input, float* maxima, int64_t blocks) {           \
    find_block_maxima<Scheme>(input, maxima, blocks);                                           \
  }                                                                                             \
  KERNEL naive_multiply_##Scheme##_##T(const T* input, const float* multipliers, float* scaled, \
                                       int64_t count) {                                         \
    apply_scales<Scheme>(input, multipliers, scaled, count);                                    \
  }

#define TYPE_KERNELS(T)                                                                              \
  BLOCK_SCHEME_KERNELS(nvfp4, T)                                                                     \
  BLOCK_SCHEME_KERNELS(mxfp4, T)                                                                     \
  SCHEME_KERNELS(e2m1, T)                                                                            \
  KERNEL amax_##T(const T* input, float* amax, int64_t vectors) { find_amax(input, amax, vectors); } \
  KERNEL naive_round_##T(const T* values, uint8_t* unpacked, int64_t count) {                        \
    round_to_codes(values, unpacked, count);                                                         \
  }

#define SCALES_KERNEL(Scheme)                                                                               \
  KERNEL naive_scales_##Scheme(const float* maxima, const float* amax, uint8_t* scales, float* multipliers, \
                               float* global_scale, int64_t blocks) {                                       \
    choose_scales<Scheme>(maxima, amax, scales, multipliers, global_scale, blocks);                         \
  }

TYPE_KERNELS(bf16)
TYPE_KERNELS(f16)
TYPE_KERNELS(f32)
SCALES_KERNEL(nvfp4)
SCALES_KERNEL(mxfp4)
