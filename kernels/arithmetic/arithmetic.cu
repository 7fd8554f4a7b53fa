// Measures the compute bound: these kernels saturate the tensor cores, and move no data. The operands are
// random, because an MMA's power draw, and so the clock, depends on them.
#include "../common/wgmma.cuh"
#include "params.cuh"

constexpr int kN8Tiles = kArithmeticRows / kN8Rows, kSlices = 4;

// INT8 operands, which have integer accumulators.
struct s8 {};
template <class T>
using Accumulator = std::conditional_t<std::is_same_v<T, s8>, int, float>;

// Keeps the MMAs from being dead code: the result is stored here if it equals an unlikely value.
__device__ float arithmetic_sink;

#if __CUDA_ARCH__ == 900

template <class T>
__device__ inline void multiply(Accumulator<T> (&acc)[kN8Tiles][4], const FragA (&frag_a)[kSlices],
                                const ArithmeticParams& p) {
  const uint32_t start = kSwizzleBytes - shared_address(0) % kSwizzleBytes;
  for (int i = threadIdx.x; i < kArithmeticRows * kLineBytes / kVectorBytes; i += blockDim.x)
    shared_at<uint4>(start + i * kVectorBytes) = static_cast<const uint4*>(p.values)[i];
  fence_proxy_async();
  __syncthreads();

  const auto frag_b = SmemDescriptor<kLineBytes>::at(start, kSwizzleBytes);
#pragma unroll 1
  for (int round = 0; round < p.rounds; ++round) {
    fence_accumulators(acc);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice)
      wgmma_async<T>(acc, frag_a[slice], frag_b.plus(slice * kSliceBytes), true);
    wgmma_drain(acc);
  }
}

#else

// Without native FP8 mma.sync, this issues two f16 MMAs instead.
__device__ inline void fp8_mma(float (&acc)[4], const uint32_t (&frag_a)[4], uint32_t frag_b0,
                               uint32_t frag_b1) {
#if __CUDA_ARCH__ == 890 || __CUDA_ARCH__ >= 1200
  asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])
      : "r"(frag_a[0]), "r"(frag_a[1]), "r"(frag_a[2]), "r"(frag_a[3]), "r"(frag_b0), "r"(frag_b1));
#else
  mma<f16>(acc, frag_a, frag_b0, frag_b1);
  mma<f16>(acc, frag_a, frag_b1, frag_b0);
#endif
}

// Turing has only m8n8k16, of which four make an m16n8k32.
__device__ inline void int8_mma(int (&acc)[4], const uint32_t (&frag_a)[4], uint32_t frag_b0,
                                uint32_t frag_b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(acc[0]), "+r"(acc[1]), "+r"(acc[2]), "+r"(acc[3])
      : "r"(frag_a[0]), "r"(frag_a[1]), "r"(frag_a[2]), "r"(frag_a[3]), "r"(frag_b0), "r"(frag_b1));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i)
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(acc[i % 2 * 2]), "+r"(acc[i % 2 * 2 + 1])
        : "r"(frag_a[i]), "r"(i < 2 ? frag_b0 : frag_b1));
#endif
}

template <class T>
__device__ inline void multiply(Accumulator<T> (&acc)[kN8Tiles][4], const FragA (&frag_a)[kSlices],
                                const ArithmeticParams& p) {
#pragma unroll 1
  for (int round = 0; round < p.rounds; ++round) {
#pragma unroll
    for (int i = 0; i < kSlices * kN8Tiles; ++i) {
      const int slice = i / kN8Tiles, n8 = i % kN8Tiles;
      const uint32_t* frag_b = &frag_a[n8 / 2 % kSlices].pairs[n8 % 2 * 2];
      if constexpr (std::is_same_v<T, e4m3>) {
        fp8_mma(acc[n8], frag_a[slice].pairs, frag_b[0], frag_b[1]);
      } else if constexpr (std::is_same_v<T, s8>) {
        int8_mma(acc[n8], frag_a[slice].pairs, frag_b[0], frag_b[1]);
      } else {
        mma<T>(acc[n8], frag_a[slice].pairs, frag_b[0], frag_b[1]);
      }
    }
  }
}

#endif

template <class T>
__global__ void __launch_bounds__(kArithmeticWarps* kWarpLanes, 1) arithmetic(const ArithmeticParams p) {
  FragA frag_a[kSlices];
#pragma unroll
  for (int slice = 0; slice < kSlices; ++slice)
    frag_a[slice] = bit_cast<FragA>(static_cast<const uint4*>(p.values)[slice * blockDim.x + threadIdx.x]);
  // Distinct initial values keep the compiler from merging the accumulators.
  Accumulator<T> acc[kN8Tiles][4];
#pragma unroll
  for (int i = 0; i < 4 * kN8Tiles; ++i) acc[i / 4][i % 4] = i;
  multiply<T>(acc, frag_a, p);

  Accumulator<T> total = 0;
#pragma unroll
  for (int i = 0; i < 4 * kN8Tiles; ++i) total += acc[i / 4][i % 4];
  if (bit_cast<uint32_t>(total) == 0x0dcf1bb8) arithmetic_sink = total;
}

void list_kernels() { instantiate(arithmetic<bf16>, arithmetic<f16>, arithmetic<e4m3>, arithmetic<s8>); }
