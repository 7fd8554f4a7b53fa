// The FP8 decoders for the tuned kernels, block-scaled and per-channel. tile_mma.cuh describes a Format.
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

// `selector` makes prmt sign-extend two codes to 16 bits each. Shifted to the low end of T's exponent, a code
// then reads as value / 2^8 in f16 and value / 2^120 in bf16.
template <class T>
__device__ inline uint32_t decode_e4m3_pair(uint32_t low, uint32_t high, uint32_t selector) {
  constexpr bool kIsF16 = std::is_same_v<T, f16>;
  uint32_t extended;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(extended) : "r"(low), "r"(high), "r"(selector));
  const uint32_t tiny = kIsF16 ? extended << 7 & 0xbf80bf80 : extended << 4 & 0x87f087f0;
  return bit_cast<uint32_t>(bit_cast<Pair<T>>(tiny) * bit_cast<Pair<T>>(kIsF16 ? 0x5c005c00 : 0x7b807b80));
}

template <class T>
struct FP8 {
  using Element = T;
  using Source = FP8Source;
  static constexpr int kScalesPerKTile = 1;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = true;
  // Rounding the f32 scale to 16 bits would bias a whole block of weights.
  static constexpr Scaling kScaling = Scaling::kNotOffered;
  static_assert(kFP8Block == kTileK && kFP8Block % kTileColumns == 0,
                "a packed tile lies within one scale block");

  struct TileScales {
    float scale, padding;
  };
  static_assert(sizeof(TileScales) == kFP8ScaleBytes, "the planners use this size");

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& w, GroupOf group,
                                      int64_t upper, int64_t) {
    if (row == 0) stored = {w.scale(group(0), upper), 0};
  }

  FP8() = default;
  __device__ FP8(const TileScales& stored, uint32_t) : scale_(stored.scale) {}

  // Decodes codes 2 * pair and 2 * pair + 1, of the eight in two words.
  __device__ static uint32_t weights(uint32_t low, uint32_t high, uint32_t pair) {
    return decode_e4m3_pair<T>(low, high, 0x9180 + pair * 0x2222);
  }

  __device__ float scale(int, int) const { return scale_; }

 private:
  float scale_;
};

struct FP8ChannelSource : FP8Source {
  __device__ float scale(int64_t, int64_t column) const { return static_cast<const float*>(scales)[column]; }
};

// FP8's packed tiles, with one scale for each column. The scales are stored once for all of K.
template <class T>
struct FP8Channel {
  using Element = T;
  using Source = FP8Source;  // of the codes
  static constexpr int kScalesPerKTile = 1;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = true;
  static constexpr Scaling kScaling = Scaling::kNotOffered;

  struct TileScales {
    float scales[kTileColumns];
  };

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& codes, GroupOf,
                                      int64_t upper, int64_t lower) {
    const FP8ChannelSource w{codes};
    stored.scales[row] = w.scale(0, upper);
    stored.scales[row + 8] = w.scale(0, lower);
  }

  FP8Channel() = default;
  __device__ FP8Channel(const TileScales& stored, uint32_t lane)
      : upper_(stored.scales[lane / 4]), lower_(stored.scales[lane / 4 + 8]) {}

  __device__ static uint32_t weights(uint32_t low, uint32_t high, uint32_t pair) {
    return FP8<T>::weights(low, high, pair);
  }

  __device__ float scale(int, int lower) const { return lower ? lower_ : upper_; }

 private:
  float upper_, lower_;
};
