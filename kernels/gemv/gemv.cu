// The GEMV kernels, from plain to fast:
//
//   dequantise   16-bit weights for cuBLASLt      source.cuh
//   atomic       the published design             atomic.cuh
//   staged       ours for many rows               staged.cuh, on ring.cuh
//   direct       ours for few rows                direct.cuh
//
// The last two are the tuned variant. They share tuned.cuh, the layout in packed.cuh, the arithmetic in
// unit.cuh, and the formats in integer.cuh and fp4.cuh.
#include "atomic.cuh"
#include "direct.cuh"
#include "fp4.cuh"
#include "integer.cuh"
#include "staged.cuh"

// Gives activations rows of whole half steps, for a K that is not a multiple of one.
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

#define TUNED_PARAMETERS                                                                           \
  const uint8_t *a, const uint8_t *packed, const float *global_scale, void *output, int64_t batch, \
      int64_t n, int64_t steps, int64_t tiles, int64_t row_bytes, SLAB_PARAMETERS
#define TUNED_PROBLEM                                                                                       \
  TunedProblem {                                                                                            \
    a, packed, global_scale, output, int(batch), int(n), int(steps), int(tiles), uint32_t(row_bytes), SLABS \
  }

#define DIRECT_KERNEL(name, T, octets, tiles_per_block)                               \
  KERNEL __maxnreg__((direct_registers<name##_format<T>, tiles_per_block, octets>())) \
      direct_##name##_##T##_##octets##_##tiles_per_block(TUNED_PARAMETERS) {          \
    direct_gemv<T, name##_format<T>, tiles_per_block, octets>(TUNED_PROBLEM);         \
  }

#define STAGED_KERNEL(name, T, octets)                                                                   \
  KERNEL __launch_bounds__(32 * kMaxStagedWarps<octets>, 1)                                              \
      staged_##name##_##T##_##octets(TUNED_PARAMETERS, int64_t tiles_per_block, int64_t larger_blocks,   \
                                     int64_t stage_bytes, int64_t depth, int64_t producers) {            \
    staged_gemv<T, name##_format<T>, octets>(TUNED_PROBLEM,                                              \
                                             {int(tiles_per_block), int(larger_blocks),                  \
                                              Ring{uint32_t(stage_bytes), int(depth), int(producers)}}); \
  }

// A tile of 8-bit weights is as much as a direct warp can hold.
#define WIDE_KERNELS(name, T)                                                                       \
  KERNEL repack_##name##_##T(SOURCE_PARAMETERS, uint8_t* packed, int64_t direct, SLAB_PARAMETERS) { \
    repack<name##_format<T>>({SOURCE}, packed, SLABS, direct != 0);                                 \
  }                                                                                                 \
  DIRECT_KERNEL(name, T, 1, 1)                                                                      \
  DIRECT_KERNEL(name, T, 2, 1)                                                                      \
  STAGED_KERNEL(name, T, 2)                                                                         \
  STAGED_KERNEL(name, T, 4)

#define NARROW_KERNELS(name, T) \
  WIDE_KERNELS(name, T)         \
  DIRECT_KERNEL(name, T, 1, 2)  \
  DIRECT_KERNEL(name, T, 2, 2)

#define INTEGER_FORMAT(name, bits, groups) \
  template <class T>                       \
  using name##_format = Integer<T, bits, groups>;

#define INTEGER_FORMATS(bits)             \
  INTEGER_FORMAT(int##bits, bits, 1)      \
  INTEGER_FORMAT(int##bits##g64, bits, 2) \
  INTEGER_FORMAT(int##bits##g32, bits, 4)

INTEGER_FORMATS(2)
INTEGER_FORMATS(4)
INTEGER_FORMATS(8)
template <class T>
using nvfp4_format = NVFP4<T>;
template <class T>
using mxfp4_format = MXFP4<T>;

#define INTEGER_KERNELS(name, T, TUNED_KERNELS) \
  SOURCE_KERNELS(name, T, 64)                   \
  TUNED_KERNELS(name, T)                        \
  TUNED_KERNELS(name##g64, T)                   \
  TUNED_KERNELS(name##g32, T)

#define GEMV_KERNELS(T)                    \
  INTEGER_KERNELS(int2, T, NARROW_KERNELS) \
  INTEGER_KERNELS(int4, T, NARROW_KERNELS) \
  INTEGER_KERNELS(int8, T, WIDE_KERNELS)   \
  SOURCE_KERNELS(nvfp4, T, 16)             \
  NARROW_KERNELS(nvfp4, T)                 \
  SOURCE_KERNELS(mxfp4, T, 32)             \
  NARROW_KERNELS(mxfp4, T)

GEMV_KERNELS(f16)
GEMV_KERNELS(bf16)
