// The FFN kernels:
//
//   quantise   bf16 rows to E4M3 with a scale for each 128
//   gemm       output = a * w^T in bf16, which `unfused` runs twice and `fused` once
//   activate   activation(gate) * up, on rows with any stride
//   pack       weights into the order that the next two read
//   gated      gemm, with activate as its epilogue
//   down       gemm, on packed weights
#include "../common/overlap.cuh"
#include "gemm.cuh"
#include "quantise.cuh"

// Gate and up come rounded to bf16. The rest is f32, rounded once.
__device__ inline bf16 gate_up(bf16 gate, bf16 up, bool gelu) {
  const float g = gate;
  // erfc keeps its precision for a negative gate, where 1 + erf would cancel.
  const float activated = gelu ? 0.5f * g * erfcf(-0.70710678f * g) : g / (1 + expf(-g));
  return bf16(activated * float(up));
}

KERNEL quantise(const bf16* x, uint8_t* values, float* scales, int64_t blocks_per_row, int64_t row_stride,
                int64_t block_stride) {
  allow_next_kernel();
  wait_for_previous_kernel();
  quantise_block(x, values, scales, blocks_per_row, row_stride, block_stride);
}

// A thread takes two columns of row blockIdx.y.
KERNEL activate(const bf16* gate, const bf16* up, bf16* output, int64_t columns, int64_t stride,
                int64_t gelu) {
  const int64_t column = 2 * grid_thread();
  if (column >= columns) return;
  const auto pair = [&](const bf16* rows) {
    return *reinterpret_cast<const __nv_bfloat162*>(rows + blockIdx.y * stride + column);
  };
  const __nv_bfloat162 g = pair(gate), u = pair(up);
  *reinterpret_cast<__nv_bfloat162*>(output + blockIdx.y * columns + column) = {gate_up(g.x, u.x, gelu),
                                                                                gate_up(g.y, u.y, gelu)};
}

#define PRODUCT_PARAMETERS                                                                                   \
  const uint8_t *a, const float *a_scales, const uint8_t *w, const float *w_scales, bf16 *output, int64_t m, \
      int64_t half, int64_t k
#define OPERANDS \
  Operands { a, w, a_scales, w_scales, int(m), int(half), int(k) }

struct StoreBoth {
  bf16* output;
  int half;
  __device__ void operator()(int row, int j, float top, float bottom) const {
    output[2 * row * half + j] = bf16(top);
    output[2 * row * half + half + j] = bf16(bottom);
  }
};

struct StoreGated {
  bf16* output;
  int half;
  bool gelu;
  __device__ void operator()(int row, int j, float gate, float up) const {
    output[row * half + j] = gate_up(bf16(gate), bf16(up), gelu);
  }
};

KERNEL pack(const uint8_t* w, uint4* packed, int64_t half, int64_t k) { pack_weights(w, packed, half, k); }

template <int Octets, int Tiles, class Store>
__device__ inline void packed_gemm(const Operands p, bool early, Store store) {
  const Packed<Tiles> weights(p);
  allow_next_kernel();
  // Memory can work on the first weights while the kernel before this one ends.
  if (const int block = threadIdx.x / 32; early && block < p.k / kBlock) weights.prefetch(block);
  wait_for_previous_kernel();
  gemm<Octets>(p, weights, store);
}

#define PRODUCT_KERNELS(octets, tiles, blocks_per_sm)                                             \
  KERNEL __launch_bounds__(32 * kMaxGemmWarps, blocks_per_sm) gemm_##octets(PRODUCT_PARAMETERS) { \
    const Operands p = OPERANDS;                                                                  \
    gemm<octets>(p, RowMajor<tiles>(p), StoreBoth{output, int(half)});                            \
  }                                                                                               \
  KERNEL __launch_bounds__(32 * kMaxGemmWarps, blocks_per_sm)                                     \
      gated_##octets(PRODUCT_PARAMETERS, int64_t early, int64_t gelu) {                           \
    packed_gemm<octets, tiles>(OPERANDS, early, StoreGated{output, int(half), gelu != 0});        \
  }                                                                                               \
  KERNEL __launch_bounds__(32 * kMaxGemmWarps, blocks_per_sm)                                     \
      down_##octets(PRODUCT_PARAMETERS, int64_t early) {                                          \
    packed_gemm<octets, tiles>(OPERANDS, early, StoreBoth{output, int(half)});                    \
  }

// One tile needs the fewest registers. Two halve the traffic of the activations, which many rows need.
PRODUCT_KERNELS(1, 1, 4)
PRODUCT_KERNELS(2, 1, 3)
PRODUCT_KERNELS(4, 2, 1)
