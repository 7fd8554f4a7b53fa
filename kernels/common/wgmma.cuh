// PTX for Hopper's product of a warpgroup, sums[64][8 * Octets] += wide[64][k] * narrow[k][8 * Octets].
//
// k is 32 bytes of values. Each warp holds 16 rows of the wide operand and of the sums, in the registers that
// mma.cuh draws. The narrow operand stays in shared memory. The product runs beside the warps that issue it:
//
//   start_product ... start_product, finish_products      and only then read the sums, or reuse the memory
#pragma once

#include <cuda_fp8.h>

#include "mma.cuh"
#include "shared.cuh"

using e4m3 = __nv_fp8_e4m3;

#if __CUDA_ARCH__ == 900

constexpr int kSliceBytes = 32;  // of a row of the narrow operand, in one product

// Describes a narrow operand, whose rows of Width bytes are swizzled as the copy engine does it.
template <int Width>
struct SharedOperand {
  static_assert(Width == 128 || Width == 64, "wgmma has a code for each width");

  uint64_t descriptor;

  __device__ static SharedOperand at(uint32_t offset, uint32_t octet_pitch) {
    const uint64_t swizzle = Width == 128 ? 1 : 2;
    return {swizzle << 62 | uint64_t{octet_pitch / kVectorBytes} << 32 |
            (shared_address(offset) & 0x3ffff) / kVectorBytes};
  }

  __device__ SharedOperand plus(uint32_t bytes) const { return {descriptor + bytes / kVectorBytes}; }
};

// Four 8x16-byte matrices. Lane 8m + r names row r of matrix m, and lane 4r + j gets word j of each row r.
__device__ inline uint4 load_matrices(uint32_t offset) {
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

#define SUMS_1(o) "+f"(sums[o][0]), "+f"(sums[o][1]), "+f"(sums[o][2]), "+f"(sums[o][3])
#define SUMS_2(o) SUMS_1(o), SUMS_1(o + 1)
#define SUMS_3(o) SUMS_2(o), SUMS_1(o + 2)
#define SUMS_4(o) SUMS_2(o), SUMS_2(o + 2)
#define SUMS_6(o) SUMS_4(o), SUMS_2(o + 4)
#define SUMS_8(o) SUMS_4(o), SUMS_4(o + 4)
#define SUMS_10(o) SUMS_8(o), SUMS_2(o + 8)
#define SUMS_12(o) SUMS_8(o), SUMS_4(o + 8)
#define SUMS_14(o) SUMS_12(o), SUMS_2(o + 12)
#define SUMS_16(o) SUMS_8(o), SUMS_8(o + 8)
#define SUMS_20(o) SUMS_16(o), SUMS_4(o + 16)
#define SUMS_32(o) SUMS_16(o), SUMS_16(o + 16)

// The tail says that neither operand is negated, nor the narrow one transposed.
#define WGMMA(octets, shape, inputs, tail) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" shape " {" NAMES_##octets "}, " inputs tail \
               : SUMS_##octets(0) \
               : "r"(wide.pairs[0]), "r"(wide.pairs[1]), "r"(wide.pairs[2]), "r"(wide.pairs[3]), \
                 "l"(narrow), "n"(int{Adds}))

#define DEFINE_WGMMA(octets, n, inputs) \
  template <class T, bool Adds> \
  __device__ inline void wgmma(float (&sums)[octets][4], const WideOperand& wide, uint64_t narrow) { \
    if constexpr (std::is_same_v<T, f16>) WGMMA(octets, #n "k16.f32.f16.f16", inputs, ", 1, 1, 0;"); \
    if constexpr (std::is_same_v<T, bf16>) WGMMA(octets, #n "k16.f32.bf16.bf16", inputs, ", 1, 1, 0;"); \
    if constexpr (std::is_same_v<T, e4m3>) WGMMA(octets, #n "k32.f32.e4m3.e4m3", inputs, ", 1, 1;"); \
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

// Must come between a write to any register and the product that reads it.
__device__ inline void publish_registers() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// The same for shared memory that threads wrote, and not the copy engine.
__device__ inline void publish_shared() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Starts a product, which adds to the sums or else replaces them.
template <class T, int Octets, int Width>
__device__ inline void start_product(float (&sums)[Octets][4], const WideOperand& wide,
                                     SharedOperand<Width> narrow, bool adds) {
  if constexpr (Octets == 18) {
    // ptxas fits each instruction in the registers that a lane starts with, and a large block's are too few.
    start_product<T>(reinterpret_cast<float (&)[12][4]>(sums[0]), wide, narrow, adds);
    start_product<T>(reinterpret_cast<float (&)[6][4]>(sums[12]), wide, narrow.plus(12 * kOctetRows * Width),
                     adds);
  } else if (adds) {
    wgmma<T, true>(sums, wide, narrow.descriptor);
  } else {
    wgmma<T, false>(sums, wide, narrow.descriptor);
  }
}

// Makes a group of the latest products, and waits for all but the newest Pending groups.
template <int Pending>
__device__ inline void wait_for_products() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned %0;" ::"n"(Pending)
               : "memory");
}

// Keeps the compiler from moving a use of these registers across this point.
template <int Octets>
__device__ inline void pin_sums(float (&sums)[Octets][4]) {
#pragma unroll
  for (int i = 0; i < 4 * Octets; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

__device__ inline void pin_operand(WideOperand& wide) {
#pragma unroll
  for (uint32_t& pair : wide.pairs) asm volatile("" : "+r"(pair)::"memory");
}

template <int Octets>
__device__ inline void finish_products(float (&sums)[Octets][4]) {
  wait_for_products<0>();
  pin_sums(sums);
}

#endif
