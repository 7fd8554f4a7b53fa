// A warp's packed tile as the A operand of four 8-bit wgmmas. ../weights/packed.cuh draws the layout.
//
// Lane j of a quad must supply values 4j to 4j + 3 of each 16. FP8 weights are K-major, and give just those.
// From the other formats, ldmatrix gives it k = 2j, 2j + 8, 2j + 1 and 2j + 9, so the quantiser interleaves
// the activations to match.
//
// A Decoder lasts for one output tile, and provides:
//   Format<T>                 the weights' format, for the sizes of its tiles
//   Input                     the wgmma's type: e4m3 or int8_t
//   kScales                   how often its scales and the activations' multiply the accumulators
//   load(stage, is_first)     begins a K tile
//   kRescales                 whether it has must_rescale() and rescale(): see mxfp4.cuh
//   fragment(stage, slice)    the A fragment of that slice
//   scales(stage)             the scales of the lane's upper and lower column
#pragma once

#include "../weights/fp4.cuh"
#include "../weights/fp8.cuh"
#include "../weights/integer.cuh"
#include "../weights/tile_wgmma.cuh"

#if __CUDA_ARCH__ == 900

enum class Scales {
  kOnce,              // the wgmma accumulates all of K
  kWeightsEachKTile,  // each K tile is promoted to f32, with the weights' scales
  kBothEachKTile,     // with the activations' too
};

// A stage, as one warp reads it. Activations are one line a row.
struct Stage8 : WgmmaStage<1> {
  uint32_t column_scales, row_scales;  // of this warp's tile, and of row 0
  bool is_bf16;

  template <class Format>
  __device__ const typename Format::TileScales& tile_scales() const {
    return shared_at<typename Format::TileScales>(scales());
  }

  // The scales of a lane's two rows in an n8 tile.
  __device__ float2 scales_of_rows(int n8) const {
    return shared_at<float2>(stage + row_scales + (n8 * kN8Rows + threadIdx.x % 4 * 2) * sizeof(float));
  }
};

// The barrier of this thread's warpgroup. Barriers 0 and 1 are the CTA's and the consumers'.
__device__ inline uint32_t warpgroup_barrier() { return 1 + threadIdx.x / kWarpgroupLanes; }

__device__ inline void sync_warpgroup() {
  asm volatile("bar.sync %0, %1;" ::"r"(warpgroup_barrier()), "n"(kWarpgroupLanes) : "memory");
}

__device__ inline bool any_in_warpgroup(bool own) {
  uint32_t any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(uint32_t{own}), "r"(warpgroup_barrier()), "n"(kWarpgroupLanes));
  return __any_sync(~0u, any);  // provably warp-uniform, as wgmma needs
}

__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most Pending of this warp's wgmma groups are in flight.
template <int Pending>
__device__ inline void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

constexpr uint32_t kSigns = 0x80 * kEachByte;

// Four E4M3 codes from two pairs of f16. The conversion is slow, so only a decoder that rounds uses it.
__device__ inline uint32_t to_e4m3(uint32_t low, uint32_t high) {
  uint32_t codes;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f16x2 low, %1; cvt.rn.satfinite.e4m3x2.f16x2 high, %2;"
      " mov.b32 %0, {low, high}; }"
      : "=r"(codes)
      : "r"(low), "r"(high));
  return codes;
}

__device__ inline uint32_t word_of(uint4 v, int quad_lane) {
  return quad_lane == 0 ? v.x : quad_lane == 1 ? v.y : quad_lane == 2 ? v.z : v.w;
}

// The A fragment of a slice, from codes(which 16 of the K tile, lower).
template <class Codes>
__device__ inline FragA fragment_of(int slice, Codes codes) {
  return {codes(2 * slice, 0), codes(2 * slice, 1), codes(2 * slice + 1, 0), codes(2 * slice + 1, 1)};
}

// ---- FP8 ----

template <template <class> class FormatOf, Scales How>
struct KMajorDecoder {
  template <class T>
  using Format = FormatOf<T>;
  using Input = e4m3;
  static constexpr Scales kScales = How;
  static constexpr bool kRescales = false;

  // The offset in a tile from which a lane gives ldmatrix its row: upper or lower, and k + 0 or k + 16.
  __device__ static uint32_t first_vector() {
    const uint32_t matrix = threadIdx.x % 32 / 8, column = threadIdx.x % 8;
    return matrix % 2 * 2 * kVectorStride + k_major_position(4 * column + matrix / 2) * kVectorBytes;
  }

  __device__ static void load(const Stage8&, bool) {}

  __device__ static FragA fragment(const Stage8& staged, int slice) {
    const uint4 v =
        ldmatrix_x4(staged.stage + (staged.own.vector ^ slice % 2 * kSliceBytes) + slice / 2 * kVectorStride);
    return {v.x, v.y, v.z, v.w};
  }

  __device__ static float2 scales(const Stage8& staged) {
    const Format<f16> format(staged.tile_scales<Format<f16>>(), threadIdx.x % 32);
    return {format.scale(0, 0), format.scale(0, 1)};
  }
};

struct FP8Blocks : KMajorDecoder<FP8, Scales::kBothEachKTile> {};
// The same weights as the B operand: see swapped.cuh.
struct FP8BlocksSwapped : FP8Blocks {};
struct FP8Channels : KMajorDecoder<FP8Channel, Scales::kOnce> {};
struct FP8ChannelsPromoted : KMajorDecoder<FP8Channel, Scales::kBothEachKTile> {};

// ---- Integers, in groups of a K tile or more ----

// The codes are alike for both dtypes, so only the scales look at is_bf16.
template <int Bits, class InputOf, Scales How>
struct IntegerDecoder {
  template <class T>
  using Format = Integer<T, Bits, 1>;
  using Input = InputOf;
  static constexpr Scales kScales = How;
  static constexpr bool kRescales = false;

  WgmmaTile<Format<f16>> packed;

  __device__ void load(const Stage8& staged, bool) { packed = WgmmaTile<Format<f16>>::load(staged); }

  __device__ static float2 scales(const Stage8& staged) {
    const uint32_t pair = staged.tile_scales<Format<f16>>().scales[threadIdx.x % 32 / 4].pairs[0];
    return staged.is_bf16 ? __bfloat1622float2(bit_cast<__nv_bfloat162>(pair))
                          : __half22float2(bit_cast<__half2>(pair));
  }
};

// Symmetric, with one group: flipping the top bit subtracts the zero point.
struct Int8Channels : IntegerDecoder<8, int8_t, Scales::kOnce> {
  __device__ FragA fragment(const Stage8&, int slice) const {
    return fragment_of(slice, [&](int sixteen, int lower) {
      const auto run = [&](int second) {
        return word_of(packed.vectors[sixteen / 4 * 2 + second], sixteen % 4);
      };
      return __byte_perm(run(0), run(1), lower ? 0x7351 : 0x6240) ^ kSigns;
    });
  }
};

template <class Input>
struct Int4Decoder : IntegerDecoder<4, Input, Scales::kWeightsEachKTile> {
  uint32_t zeros;

  __device__ void load(const Stage8& staged, bool is_first) {
    Int4Decoder::IntegerDecoder::load(staged, is_first);
    zeros = staged.tile_scales<Integer<f16, 4, 1>>().zeros[threadIdx.x % 32 / 4];
  }

  // decode(codes, zero point) gets both in each of four bytes.
  template <class Decode>
  __device__ FragA decoded(int slice, Decode decode) const {
    return fragment_of(slice, [&](int sixteen, int lower) {
      const uint32_t word = word_of(this->packed.vectors[sixteen / 4], sixteen % 4);
      return decode(word >> 4 * lower & 15 * kEachByte, (zeros >> 4 * lower & 15) * kEachByte);
    });
  }
};

// Under a bias of 128, no byte borrows from its neighbour.
struct Int4AsInt8 : Int4Decoder<int8_t> {
  __device__ FragA fragment(const Stage8&, int slice) const {
    return decoded(slice, [](uint32_t codes, uint32_t zero) { return (codes + (kSigns - zero)) ^ kSigns; });
  }
};

// The E4M3 codes 0 to 15 are evenly spaced, by 2^-9. So a sign and a magnitude need no conversion.
struct Int4AsFP8 : Int4Decoder<e4m3> {
  __device__ FragA fragment(const Stage8&, int slice) const {
    return decoded(slice, [](uint32_t codes, uint32_t zero) {
      return __vabsdiffu4(codes, zero) | (~(codes + (kSigns - zero)) & kSigns);
    });
  }

  __device__ static float2 scales(const Stage8& staged) {
    const float2 stored = Int4Decoder::scales(staged);
    return {stored.x * 0x1p9f, stored.y * 0x1p9f};
  }
};

// The precision 8bit-weights: each group's scale is folded into its weights, relative to the column's.
struct Int4RoundedToFP8 : IntegerDecoder<4, e4m3, Scales::kOnce> {
  __device__ void load(const Stage8& staged, bool is_first) {
    IntegerDecoder::load(staged, is_first);
    // The conversion packs a word's two halves side by side, so those must be k and k + 8.
#pragma unroll
    for (uint4& v : packed.vectors) {
      const auto swapped = [](uint32_t word) { return __byte_perm(word, 0, 0x3120); };
      v = {swapped(v.x), swapped(v.y), swapped(v.z), swapped(v.w)};
    }
    const float2 of_group = IntegerDecoder::scales(staged);
    ratios = __floats2half2_rn(of_group.x * inverse_scale(staged, 0), of_group.y * inverse_scale(staged, 1));
  }

  __device__ FragA fragment(const Stage8&, int slice) const {
    return fragment_of(slice, [&](int sixteen, int lower) {
      const FragA exact = packed.fragment<false>(sixteen);
      const __half2 ratio = lower ? __high2half2(ratios) : __low2half2(ratios);
      const auto scaled = [&](int pair) {
        return bit_cast<uint32_t>(bit_cast<__half2>(exact.pairs[pair]) * ratio);
      };
      return to_e4m3(scaled(lower), scaled(2 + lower));
    });
  }

  // The inverses are powers of two, so negating their exponents is exact.
  __device__ static float2 scales(const Stage8& staged) {
    const auto reciprocal = [](float x) { return __int_as_float((254 << 23) - __float_as_int(x)); };
    return {reciprocal(inverse_scale(staged, 0)), reciprocal(inverse_scale(staged, 1))};
  }

 private:
  __device__ static float inverse_scale(const Stage8& staged, int lower) {
    return shared_at<float>(staged.stage + staged.column_scales +
                            (threadIdx.x % 32 / 4 + 8 * lower) * sizeof(float));
  }

  __half2 ratios;
};

#endif
