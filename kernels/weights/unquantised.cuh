// 16-bit weights in the packed layout. tile_mma.cuh describes a Format.
#pragma once

#include "tile_mma.cuh"

// [N, K], as PyTorch stores them.
struct UnquantisedSource : SourceWeights {
  static constexpr int kBits = 16;

  __device__ uint32_t code(int64_t row, int64_t column) const {
    return static_cast<const uint16_t*>(codes)[column * k + row];
  }
  __device__ uint32_t zero(int64_t, int64_t) const { return 0; }
};

template <class T>
struct Unquantised {
  using Element = T;
  using Source = UnquantisedSource;
  static constexpr int kScalesPerKTile = 1;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = true;
  static constexpr Scaling kScaling = Scaling::kExact;
  static constexpr float kScaledFactor = 1;
  static constexpr bool kScalesAlwaysFit = true;

  // Padding, stored once for all of K, so that a stage has the same copies in every format.
  using TileScales = uint64_t;

  __device__ static uint32_t code(const Source& w, int64_t row, int64_t column) {
    return w.code(row, column);
  }
  __device__ static uint32_t place(uint32_t code, int) { return code; }

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source&, GroupOf, int64_t, int64_t) {
    if (row == 0) stored = 0;
  }

  Unquantised() = default;
  __device__ Unquantised(const TileScales&, uint32_t) {}

  __device__ uint32_t weights(uint32_t word, Field<16>) const { return word; }
  __device__ uint32_t scaled_weights(uint32_t word, Field<16>) const { return word; }
  __device__ float scale(int, int) const { return 1; }
};

// A field fills a half word, so a run's upper and lower columns are separate vectors.
template <class T>
struct PackedTile<Unquantised<T>> {
  static constexpr int kVectors = 2 * kRunsPerKTile;

  uint4 vectors[kVectors];
  Unquantised<T> format;

  template <bool Scaled>
  __device__ FragA fragment(int run, int second) const {
    const uint4 upper = vectors[Field<16>{run, 0}.vector()], lower = vectors[Field<16>{run, 1}.vector()];
    return second ? FragA{upper.z, lower.z, upper.w, lower.w} : FragA{upper.x, lower.x, upper.y, lower.y};
  }
};
