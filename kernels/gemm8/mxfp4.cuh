// The MXFP4 decoder for the FP8 wgmma. decoders.cuh describes a Decoder.
//
// A k32 slice is one block, whose scale is folded into its codes relative to the column's reference scale.
// That is exact in E4M3 within 2^kWindow of the reference, so the wgmma can accumulate all of K. For a block
// outside the window, the reference moves to it and the accumulators are rescaled, as in an online softmax.
#pragma once

#include "decoders.cuh"

#if __CUDA_ARCH__ == 900

// The ALU pipe bounds this decoder. So it extracts bytes with dp4a, and shifts left on the FMA pipe too, by
// factors that ptxas cannot turn back into shifts.
__constant__ uint32_t powers_of_two[] = {1, 2, 4, 8, 16};

__device__ inline uint32_t shifted_left(uint32_t bits, int count) {
  return count == 0 ? bits : bits * powers_of_two[count];
}

template <class Element>
struct MXFP4AsFP8 {
  template <class T>
  using Format = MXFP4<Element>;
  using Input = e4m3;
  static constexpr Scales kScales = Scales::kOnce;
  static constexpr bool kRescales = true;

  __device__ void load(const Stage8& staged, bool is_first) {
    exponents = exponents_in(staged);
    if (is_first) references = peaks = __byte_perm(exponents.x, 0, 0x1010);
    gaps[0] = references + kWindow * kEachByte - exponents.x;
    gaps[1] = references + kWindow * kEachByte - exponents.y;
  }

  // Whether a block of this K tile is outside the window. A byte carries only if it is outside already.
  __device__ bool must_rescale() const {
    const auto outside = [&](uint32_t four) {
      const uint32_t distances = __vabsdiffu4(four, references);
      return distances | (distances + (7 - kWindow) * kEachByte);
    };
    return (outside(exponents.x) | outside(exponents.y)) & 0xf8 * kEachByte;
  }

  // If so, this must precede each of its slices, with no wgmma in flight.
  template <int N8Tiles>
  __device__ void rescale(const Stage8& staged, int slice, float (&acc)[N8Tiles][4]) {
    const uint32_t four = slice < 2 ? exponents_in(staged).x : exponents_in(staged).y;
    const Column upper = moved(four >> slice % 2 * 16, 0), lower = moved(four >> slice % 2 * 16, 1);
    const auto both = [](uint32_t upper, uint32_t lower) { return __byte_perm(upper, lower, 0x4040); };
    references = both(upper.reference, lower.reference);
    peaks = both(upper.peak, lower.peak);
    gaps[slice / 2] = both(upper.gap, lower.gap);
#pragma unroll
    for (int i = 0; i < 4 * N8Tiles; ++i) acc[i / 4][i % 4] *= i % 4 / 2 ? lower.factor : upper.factor;
  }

  // prmt looks up four magnitudes at a time, in a table of the eight E4M3 codes that this block has.
  __device__ FragA fragment(const Stage8& staged, int slice) {
    using Codes = E2M1Codes<Element>;
    if (slice == 0) packed = WgmmaTile<Format<Element>>::load(staged);
    const uint4 v = packed.vectors[slice / 2];
    return fragment_of(slice, [&](int sixteen, int lower) {
      const int place = slice % 2 * 2 + lower, at = Codes::magnitude_at(place);
      // The byte of each half word that holds this magnitude, from bit at % 6.
      const auto bytes = [&](uint32_t a, uint32_t b) {
        return at < 6 ? __byte_perm(a, b, 0x6420)
                      : __byte_perm(shifted_left(a, 2), shifted_left(b, 2), 0x7531);
      };
      uint32_t selectors;
      asm("lop3.b32 %0, %1, %2, 0x0f0f0f0f, 0xe4;"  // the low nibbles of one, and the high ones of the other
          "and.b32 %0, %0, 0x77777777;"
          : "=r"(selectors)
          : "r"(bytes(v.x, v.z) >> at % 6), "r"(shifted_left(bytes(v.y, v.w), 4 - at % 6)));
      const uint32_t gap = __dp4a(gaps[slice / 2], 1u << 8 * place, 0u);
      uint32_t magnitudes;
      asm("prmt.b32 %0, %1, %2, %3;"
          : "=r"(magnitudes)
          : "r"(kTableLow - gap * 0x08080800), "r"(kTableHigh - gap * 0x08080808),
            "r"(selectors >> sixteen % 2 * 16));
      const uint32_t signs = sixteen % 2 ? __byte_perm(v.z, v.w, 0x7351) : __byte_perm(v.x, v.y, 0x7351);
      return mask_and_set(shifted_left(signs, 15 - Codes::sign_at(place)), kSigns, magnitudes);
    });
  }

  __device__ float2 scales(const Stage8&) const {
    constexpr float kAtReference = 64 >> kWindow;
    return {decode_e8m0(references & 0xff) / kAtReference, decode_e8m0(references >> 24) / kAtReference};
  }

 private:
  static constexpr int kWindow = 5;
  // 64 times the E2M1 magnitudes, for a block at the top of the window.
  static constexpr uint32_t kTableLow = 0x6c686000, kTableHigh = 0x7c787470;
  // A scale counts as at least 2^-kDeepest of the column's largest, or the accumulators could overflow.
  static constexpr int kDeepest = 90;

  __device__ static uint2 exponents_in(const Stage8& staged) {
    return staged.tile_scales<Format<Element>>().scales[threadIdx.x % kWarpLanes / 4];
  }

  struct Column {
    int reference, peak, gap;
    float factor;  // for its accumulators
  };

  // A column's state once it has taken in a block's exponent.
  __device__ Column moved(uint32_t block, int lower) const {
    const auto own = [&](uint32_t bytes) { return int(bytes >> 8 * lower & 0xff); };
    const int exponent = max(own(block), own(peaks) - kDeepest);
    const int reference = abs(exponent - own(references)) > kWindow ? exponent : own(references);
    return {reference, max(own(peaks), reference), reference + kWindow - exponent,
            __int_as_float(max(127 + own(references) - reference, 0) << 23)};
  }

  WgmmaTile<Format<Element>> packed;
  // These have a byte for the upper column and one for the lower, twice, like the scales of two blocks.
  uint32_t references = 0, peaks = 0, gaps[2];
  uint2 exponents;
};

#endif
