// One K tile of the GEMM on mma.sync: dequantise packed tiles, and multiply. packed.cuh defines the terms.
//
// A Format holds one lane's scales for one packed tile, and provides:
//   Element, Source        the 16-bit type that it decodes to, and the layout that it is packed from
//   code(w, k, n)          a weight's bits
//   place(code, place)     those bits, shifted into that field of a half word
//   write_scales(...)      packs the scales of columns `row` and `row` + 8 into a TileScales
//   Format(stored, lane)   loads them
//   weights(word, field)   the two exact 16-bit weights in that field of a word, before scale()
//   scale(group, lower)    the f32 scale of column `row` + 8 * lower, in each of kScalesPerKTile groups
//   kPairsRuns             whether its scale groups let two runs be adjacent
//   kHasGlobalScale        whether a per-tensor scale multiplies every output
//   kScaling               whether it also provides the next two, and how exactly
//   scaled_weights(...)    weights() * scale() / kScaledFactor, in 16 bits
//   kScalesAlwaysFit       whether scaled_weights() takes every scale, or only those that pass scales_fit()
//
// A K-major Format has no fields: it needs neither code() nor place(), and fp8.cuh has its weights().
#pragma once

#include "../common/mma.cuh"
#include "packed.cuh"

constexpr int kKTileBytes = kTileK * 2;  // of one row of activations

// A lane's codes and scales for one packed tile.
template <class Format>
struct PackedTile {
  static constexpr int kBits = Format::Source::kBits, kVectors = kBits / 2;

  uint4 vectors[kVectors];
  Format format;

  // The A fragment for a run's first or second four values of k.
  template <bool Scaled = false>
  __device__ FragA fragment(int run, int second) const {
    if constexpr (kIsKMajor<Format>) {
      const auto pair = [&](int lower, int index) {
        const uint4 v = vectors[2 * lower + run / 2];
        return run % 2 ? Format::weights(v.z, v.w, index) : Format::weights(v.x, v.y, index);
      };
      return {pair(0, 2 * second), pair(1, 2 * second), pair(0, 2 * second + 1), pair(1, 2 * second + 1)};
    } else {
      const Field<kBits> upper{run, 0}, lower{run, 1};
      const uint4 v = vectors[upper.vector()];
      const uint32_t first_word = second ? v.z : v.x, second_word = second ? v.w : v.y;
      const auto pair = [&](uint32_t word, Field<kBits> field) {
        if constexpr (Scaled) {
          return format.scaled_weights(word, field);
        } else {
          return format.weights(word, field);
        }
      };
      return {pair(first_word, upper), pair(first_word, lower), pair(second_word, upper),
              pair(second_word, lower)};
    }
  }
};

// Accumulates Runs runs from `first`. activations(n8, run) returns the 8 values that start at first_k(run).
template <bool Scaled, int Runs, class Format, int Tiles, int N8Tiles, class Activations>
__device__ inline void mma_runs(Accumulators<Tiles, N8Tiles>& acc,
                                const PackedTile<Format> (&packed_tiles)[Tiles], Activations activations,
                                int first) {
  using T = typename Format::Element;
#pragma unroll
  for (int run = first; run < first + Runs; ++run) {
    uint4 a[N8Tiles];
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8) a[n8] = activations(n8, run);
    mma_tiles<T>(
        acc, [&](int tile) { return packed_tiles[tile].template fragment<Scaled>(run, 0); },
        [&](int n8) { return uint2{a[n8].x, a[n8].y}; });
    mma_tiles<T>(
        acc, [&](int tile) { return packed_tiles[tile].template fragment<Scaled>(run, 1); },
        [&](int n8) { return uint2{a[n8].z, a[n8].w}; });
  }
}

// Accumulates one K tile. The whole warp must call this.
template <class Format, int Tiles, int N8Tiles, class Activations>
__device__ inline void mma_k_tile(Accumulators<Tiles, N8Tiles>& acc,
                                  const PackedTile<Format> (&packed_tiles)[Tiles], Activations activations) {
  // MXFP4's decoder multiplies anyway, so folding its scales in saves the FFMAs of every block.
  if constexpr (std::is_same_v<typename Format::Source, MXFP4Source> && kOnHopper) {
    bool fit = true;
#pragma unroll
    for (const auto& packed : packed_tiles) fit &= packed.format.scales_fit();
    if (__all_sync(~0u, fit)) return mma_runs<true, kRunsPerKTile>(acc, packed_tiles, activations, 0);
  }
  constexpr int kRunsPerScale = kRunsPerKTile / Format::kScalesPerKTile;
#pragma unroll
  for (int group = 0; group < Format::kScalesPerKTile; ++group) {
    Accumulators<Tiles, N8Tiles> unscaled = {};
    mma_runs<false, kRunsPerScale>(unscaled, packed_tiles, activations, group * kRunsPerScale);
    for_each_acc<Tiles, N8Tiles>([&](AccCoord at) {
      at.of(acc) += at.of(unscaled) * packed_tiles[at.tile].format.scale(group, at.lower);
    });
  }
}
