// PTX for Hopper's warpgroup MMA: acc[64][8 * N8Tiles] += A[64][k] * B[k][8 * N8Tiles].
//
// k spans 32 bytes: 16 values of 16 bits, or 32 of 8. Each warp holds 16 rows of A and of the accumulators
// in registers, in mma.cuh's fragment layout. B stays in shared memory. wgmma is asynchronous:
//
//   wgmma_async ... wgmma_async, wgmma_drain      and only then read the accumulators, or overwrite B
#pragma once

#include <cuda_fp8.h>

#include "mma.cuh"
#include "shared.cuh"

using e4m3 = __nv_fp8_e4m3;

#if __CUDA_ARCH__ == 900

constexpr int kSliceBytes = 32;  // a slice is the k of one wgmma

// The matrix descriptor of a K-major B operand, with TMA's swizzle for rows of Width bytes. stride_bytes is
// the distance between n8 tiles.
template <int Width>
struct SmemDescriptor {
  static_assert(Width == 128 || Width == 64, "wgmma has a code for each width");

  uint64_t bits;

  __device__ static SmemDescriptor at(uint32_t offset, uint32_t stride_bytes) {
    const uint64_t swizzle = Width == 128 ? 1 : 2;
    return {swizzle << 62 | uint64_t{stride_bytes / kVectorBytes} << 32 |
            (shared_address(offset) & 0x3ffff) / kVectorBytes};
  }

  __device__ SmemDescriptor plus(uint32_t bytes) const { return {bits + bytes / kVectorBytes}; }
};

// Loads four matrices of 8 rows by 16 bytes. Lane 8m + r gives the address of row r of matrix m, and lane 4r
// + j receives word j of row r of each.
__device__ inline uint4 ldmatrix_x4(uint32_t offset) {
  uint4 v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "r"(shared_address(offset))
               : "memory");
  return v;
}

// Inline PTX has no arrays, so each size spells out its registers.
// clang-format off
#define NAMES_1 "%0,%1,%2,%3"
#define NAMES_2 NAMES_1 ",%4,%5,%6,%7"
#define NAMES_3 NAMES_2 ",%8,%9,%10,%11"
#define NAMES_4 NAMES_2 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_6 NAMES_4 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define NAMES_8 NAMES_6 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_10 NAMES_8 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_12 NAMES_8 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_14 NAMES_12 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define NAMES_16 NAMES_12 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_20 NAMES_16 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_32 NAMES_20 \
  ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98,%99,%100,%101,%102,%103" \
  ",%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123" \
  ",%124,%125,%126,%127"

#define ACC_1(c, o) c(acc[o][0]), c(acc[o][1]), c(acc[o][2]), c(acc[o][3])
#define ACC_2(c, o) ACC_1(c, o), ACC_1(c, o + 1)
#define ACC_3(c, o) ACC_2(c, o), ACC_1(c, o + 2)
#define ACC_4(c, o) ACC_2(c, o), ACC_2(c, o + 2)
#define ACC_6(c, o) ACC_4(c, o), ACC_2(c, o + 4)
#define ACC_8(c, o) ACC_4(c, o), ACC_4(c, o + 4)
#define ACC_10(c, o) ACC_8(c, o), ACC_2(c, o + 8)
#define ACC_12(c, o) ACC_8(c, o), ACC_4(c, o + 8)
#define ACC_14(c, o) ACC_12(c, o), ACC_2(c, o + 12)
#define ACC_16(c, o) ACC_8(c, o), ACC_8(c, o + 8)
#define ACC_20(c, o) ACC_16(c, o), ACC_4(c, o + 16)
#define ACC_32(c, o) ACC_16(c, o), ACC_16(c, o + 16)

// `modifiers` says that neither operand is negated, and that B is not transposed.
#define WGMMA(n8_tiles, constraint, shape, inputs, modifiers) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" shape " {" NAMES_##n8_tiles "}, " inputs modifiers \
               : ACC_##n8_tiles(constraint, 0) \
               : "r"(frag_a.pairs[0]), "r"(frag_a.pairs[1]), "r"(frag_a.pairs[2]), "r"(frag_a.pairs[3]), \
                 "l"(desc_b), "n"(int{Accumulate}))

#define DEFINE_WGMMA(n8_tiles, n, inputs) \
  template <class T, bool Accumulate> \
  __device__ inline void wgmma(float (&acc)[n8_tiles][4], const FragA& frag_a, uint64_t desc_b) { \
    if constexpr (std::is_same_v<T, f16>) WGMMA(n8_tiles, "+f", #n "k16.f32.f16.f16", inputs, ", 1, 1, 0;"); \
    if constexpr (std::is_same_v<T, bf16>) WGMMA(n8_tiles, "+f", #n "k16.f32.bf16.bf16", inputs, ", 1, 1, 0;"); \
    if constexpr (std::is_same_v<T, e4m3>) WGMMA(n8_tiles, "+f", #n "k32.f32.e4m3.e4m3", inputs, ", 1, 1;"); \
  } \
  template <class T, bool Accumulate> \
  __device__ inline void wgmma(int (&acc)[n8_tiles][4], const FragA& frag_a, uint64_t desc_b) { \
    WGMMA(n8_tiles, "+r", #n "k32.s32.s8.s8", inputs, ";"); \
  }

DEFINE_WGMMA(1, 8, "{%4,%5,%6,%7}, %8, %9")
DEFINE_WGMMA(2, 16, "{%8,%9,%10,%11}, %12, %13")
DEFINE_WGMMA(3, 24, "{%12,%13,%14,%15}, %16, %17")
DEFINE_WGMMA(4, 32, "{%16,%17,%18,%19}, %20, %21")
DEFINE_WGMMA(6, 48, "{%24,%25,%26,%27}, %28, %29")
DEFINE_WGMMA(8, 64, "{%32,%33,%34,%35}, %36, %37")
DEFINE_WGMMA(10, 80, "{%40,%41,%42,%43}, %44, %45")
DEFINE_WGMMA(12, 96, "{%48,%49,%50,%51}, %52, %53")
DEFINE_WGMMA(14, 112, "{%56,%57,%58,%59}, %60, %61")
DEFINE_WGMMA(16, 128, "{%64,%65,%66,%67}, %68, %69")
DEFINE_WGMMA(20, 160, "{%80,%81,%82,%83}, %84, %85")
DEFINE_WGMMA(32, 256, "{%128,%129,%130,%131}, %132, %133")
// clang-format on

// Required between a write to a register and a wgmma that reads it.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Makes shared memory that threads wrote visible to the async proxy, through which wgmma reads B.
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Issues acc += A * B, or acc = A * B unless `accumulate`.
template <class T, class Acc, int N8Tiles, int Width>
__device__ inline void wgmma_async(Acc (&acc)[N8Tiles][4], const FragA& frag_a, SmemDescriptor<Width> desc_b,
                                   bool accumulate) {
  if constexpr (N8Tiles == 18 || N8Tiles == 24) {
    // These are issued as n96 and the rest. ptxas fits each instruction into the registers that a thread has
    // at launch, before setmaxnreg, and a large CTA has too few.
    wgmma_async<T>(reinterpret_cast<Acc(&)[12][4]>(acc[0]), frag_a, desc_b, accumulate);
    wgmma_async<T>(reinterpret_cast<Acc(&)[N8Tiles - 12][4]>(acc[12]), frag_a,
                   desc_b.plus(12 * kN8Rows * Width), accumulate);
  } else if (accumulate) {
    wgmma<T, true>(acc, frag_a, desc_b.bits);
  } else {
    wgmma<T, false>(acc, frag_a, desc_b.bits);
  }
}

// Commits the wgmma group, and waits until at most Pending groups are in flight.
template <int Pending>
__device__ inline void wgmma_commit_and_wait() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(Pending)
               : "memory");
}

// Keeps the compiler from moving uses of these registers across this point, as CUTLASS's
// warpgroup_fence_operand does.
template <int N8Tiles>
__device__ inline void fence_accumulators(float (&acc)[N8Tiles][4]) {
#pragma unroll
  for (int i = 0; i < 4 * N8Tiles; ++i) asm volatile("" : "+f"(acc[i / 4][i % 4])::"memory");
}

template <int N8Tiles>
__device__ inline void fence_accumulators(int (&acc)[N8Tiles][4]) {
#pragma unroll
  for (int i = 0; i < 4 * N8Tiles; ++i) asm volatile("" : "+r"(acc[i / 4][i % 4])::"memory");
}

__device__ inline void fence_fragment(FragA& frag_a) {
#pragma unroll
  for (uint32_t& pair : frag_a.pairs) asm volatile("" : "+r"(pair)::"memory");
}

template <class Acc, int N8Tiles>
__device__ inline void wgmma_drain(Acc (&acc)[N8Tiles][4]) {
  wgmma_commit_and_wait<0>();
  fence_accumulators(acc);
}

#endif
