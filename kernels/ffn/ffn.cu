// The FFN kernels:
//
//   ffn_quantise   bf16 rows to E4M3, with a scale for each 128 values
//   ffn_gemm       output = a * w^T in bf16, which `unfused` runs twice and `fused` once
//   ffn_activate   activation(gate) * up, on rows with any stride
//   ffn_gated      ffn_gemm on packed weights, with ffn_activate as its epilogue
//   ffn_down       ffn_gemm on packed weights
//   ffn_wgmma      ffn_gated or ffn_down for many rows on Hopper, in a module of its own
//
// ../weights/packed.cuh has the packed layout, and the kernel that writes it.
#include "../common/pdl.cuh"
#include "gate.cuh"
#include "gemm.cuh"
#include "quantise.cuh"

// A thread takes two columns of row blockIdx.y.
__global__ void ffn_activate(const FFNActivateParams p) {
  const int64_t column = kActivateThreadColumns * grid_thread();
  if (column >= p.columns) return;
  const auto pair = [&](const void* rows) {
    return *reinterpret_cast<const __nv_bfloat162*>(static_cast<const bf16*>(rows) + blockIdx.y * p.stride +
                                                    column);
  };
  const __nv_bfloat162 g = pair(p.gate), u = pair(p.up);
  bf16* output = static_cast<bf16*>(p.output) + blockIdx.y * p.columns + column;
  *reinterpret_cast<__nv_bfloat162*>(output) = {gate_up(g.x, u.x, p.activation),
                                                gate_up(g.y, u.y, p.activation)};
}

struct StoreBoth {
  const GemmParams& p;

  __device__ void operator()(int row, int j, float top, float bottom) const {
    bf16* output = static_cast<bf16*>(p.output) + int64_t{row} * 2 * p.half;
    output[j] = bf16(top);
    output[p.half + j] = bf16(bottom);
  }
};

struct StoreGated {
  const GemmParams& p;
  int activation;

  __device__ void operator()(int row, int j, float gate, float up) const {
    static_cast<bf16*>(p.output)[int64_t{row} * p.half + j] = gate_up(bf16(gate), bf16(up), activation);
  }
};

template <int Tiles, int N8Tiles, class Store>
__device__ inline void packed_gemm(const PackedGemmParams& p, Store store) {
  const Packed<Tiles> weights(p.problem);
  pdl_launch_dependents();
  // Under PDL, prefetch the first weights into L2 while the previous kernel finishes.
  const int first_k_block = threadIdx.x / 32;
  if (p.pdl && first_k_block < p.problem.k / kFP8Block) weights.prefetch(first_k_block);
  pdl_wait();
  gemm<N8Tiles>(p.problem, weights, store);
}

// The CTAs that an SM should hold, which limits the registers.
template <int N8Tiles>
constexpr int kBlocksPerSM = N8Tiles == 1   ? 4
                             : N8Tiles == 2 ? 3
                                            : 1;

template <int Tiles, int N8Tiles>
__global__ void __launch_bounds__(32 * kMaxGemmWarps, kBlocksPerSM<N8Tiles>) ffn_gemm(const GemmParams p) {
  gemm<N8Tiles>(p, RowMajor<Tiles>(p), StoreBoth{p});
}

template <int Tiles, int N8Tiles>
__global__ void __launch_bounds__(32 * kMaxGemmWarps, kBlocksPerSM<N8Tiles>)
    ffn_gated(const GatedGemmParams p) {
  packed_gemm<Tiles, N8Tiles>(p.gemm, StoreGated{p.gemm.problem, p.activation});
}

template <int Tiles, int N8Tiles>
__global__ void __launch_bounds__(32 * kMaxGemmWarps, kBlocksPerSM<N8Tiles>)
    ffn_down(const PackedGemmParams p) {
  packed_gemm<Tiles, N8Tiles>(p, StoreBoth{p.problem});
}

template <int Tiles, int N8Tiles>
void list_gemms() {
  instantiate(ffn_gemm<Tiles, N8Tiles>, ffn_gated<Tiles, N8Tiles>, ffn_down<Tiles, N8Tiles>);
}

// One tile needs the fewest registers. Two halve the activation traffic, which matters with many rows.
void list_kernels() {
  list_gemms<1, 1>();
  list_gemms<1, 2>();
  list_gemms<2, 4>();
#if __CUDA_ARCH__ != 900
  instantiate(ffn_gated<2, kMaxN8Tiles>, ffn_down<2, kMaxN8Tiles>);
#endif
}
