// The GEMV kernels, from plain to fast:
//
//   dequantise   16-bit weights for cuBLASLt      source.cuh
//   atomic       the published design             atomic.cuh
//   tuned        ours, on repacked weights        tuned.cuh, with packed.cuh, unit.cuh, integer.cuh and
//   fp4.cuh
#include "atomic.cuh"
#include "fp4.cuh"
#include "integer.cuh"
#include "tuned.cuh"

// Gives activations rows of whole steps, for a K that is not a multiple of one.
KERNEL pad_rows(const uint16_t* a, uint16_t* padded, int64_t batch, int64_t k, int64_t padded_k) {
  for (int64_t i = grid_thread(); i < batch * padded_k; i += grid_threads()) {
    padded[i] = i % padded_k < k ? a[i / padded_k * k + i % padded_k] : 0;
  }
}

#define ATOMIC_KERNEL(name, T, tile_k, span)                                                               \
  KERNEL __launch_bounds__(512) atomic_##name##_##T##_##tile_k(SOURCE_PARAMETERS, const T* a, T* output) { \
    atomic_gemv<T, tile_k, (span < tile_k ? span : tile_k)>(name##_format<T>::Source{SOURCE}, a, output);  \
  }

#define SOURCE_KERNELS(name, T, span)                           \
  KERNEL dequantise_##name##_##T(SOURCE_PARAMETERS, T* dense) { \
    dequantise(name##_format<T>::Source{SOURCE}, dense);        \
  }                                                             \
  ATOMIC_KERNEL(name, T, 32, span)                              \
  ATOMIC_KERNEL(name, T, 64, span)

#define SLAB_PARAMETERS int64_t slabs, int64_t slab_bytes, int64_t step_shift, int64_t record_shift
#define SLABS \
  Slabs { int(slabs), uint32_t(slab_bytes), int(step_shift), int(record_shift) }

#define TUNED_KERNEL(name, T, octets)                                                                       \
  KERNEL __launch_bounds__(32 * kMaxWarps<octets>, 1) tuned_##name##_##T##_##octets(                        \
      const uint8_t* a, const uint8_t* packed, const float* global_scale, T* output, int64_t batch,         \
      int64_t n, int64_t steps, int64_t tiles, int64_t tiles_per_block, int64_t larger_blocks,              \
      int64_t stage_bytes, int64_t depth, int64_t producers, int64_t stagger, SLAB_PARAMETERS) {            \
    tuned_gemv<T, name##_format<T>, octets>(                                                                \
        {a, packed, global_scale, output, int(batch), int(n), int(steps), int(tiles), SLABS,                \
         int(tiles_per_block), int(larger_blocks), Ring{uint32_t(stage_bytes), int(depth), int(producers)}, \
         uint32_t(stagger)});                                                                               \
  }

#define PACKED_KERNELS(name, T)                                                     \
  KERNEL repack_##name##_##T(SOURCE_PARAMETERS, uint8_t* packed, SLAB_PARAMETERS) { \
    repack<name##_format<T>>({SOURCE}, packed, SLABS);                              \
  }                                                                                 \
  TUNED_KERNEL(name, T, 1)                                                          \
  TUNED_KERNEL(name, T, 2)                                                          \
  TUNED_KERNEL(name, T, 4)

template <class T>
using int2_format = Integer<T, 2, 1>;
template <class T>
using int4_format = Integer<T, 4, 1>;
template <class T>
using int8_format = Integer<T, 8, 1>;
template <class T>
using int2g32_format = Integer<T, 2, 2>;
template <class T>
using int4g32_format = Integer<T, 4, 2>;
template <class T>
using int8g32_format = Integer<T, 8, 2>;
template <class T>
using nvfp4_format = NVFP4<T>;
template <class T>
using mxfp4_format = MXFP4<T>;

#define GEMV_KERNELS(T)        \
  SOURCE_KERNELS(int2, T, 64)  \
  SOURCE_KERNELS(int4, T, 64)  \
  SOURCE_KERNELS(int8, T, 64)  \
  SOURCE_KERNELS(nvfp4, T, 16) \
  SOURCE_KERNELS(mxfp4, T, 32) \
  PACKED_KERNELS(int2, T)      \
  PACKED_KERNELS(int4, T)      \
  PACKED_KERNELS(int8, T)      \
  PACKED_KERNELS(int2g32, T)   \
  PACKED_KERNELS(int4g32, T)   \
  PACKED_KERNELS(int8g32, T)   \
  PACKED_KERNELS(nvfp4, T)     \
  PACKED_KERNELS(mxfp4, T)

GEMV_KERNELS(f16)
GEMV_KERNELS(bf16)
