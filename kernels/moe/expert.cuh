// One warp's mainloop over tiles of one expert, with fragments loaded straight into registers.
#pragma once

#include "../common/load.cuh"
#include "../weights/mainloop.cuh"
#include "rows.cuh"

// Whether a packed tile needs few registers: 4-bit codes, and at most two words of scales.
template <class Format>
constexpr bool kIsSmallTile = Format::Source::kBits < 8 && sizeof(Format) <= 8;

template <class Format>
constexpr bool kIsInt8 = std::is_same_v<typename Format::Source, IntegerSource<typename Format::Element, 8>>;

template <class Format>
constexpr bool kIsFP8 = Format::Source::kBits == 8 && !kIsInt8<Format>;

template <class Format>
struct ExpertTile {
  using TileScales = typename Format::TileScales;

  const Projection& projection;
  int expert, tile;

  // The addresses for K tile 0.
  __device__ const uint8_t* packed_tile() const {
    return projection.weights.packed_tiles + expert * projection.expert_bytes +
           tile * kPackedTileBytes<Format>;
  }
  __device__ const TileScales* scales() const {
    return reinterpret_cast<const TileScales*>(projection.weights.tile_scales +
                                               expert * projection.expert_bytes) +
           tile;
  }

  // Prefetches one K tile's codes and scales into L2. The whole warp calls it.
  __device__ void prefetch(int k_tile) const {
    const PackedWeights& w = projection.weights;
    if (k_tile >= w.k_tiles) return;
    prefetch_lines(packed_tile() + int64_t{kPackedTileBytes<Format>} * (k_tile * w.tiles),
                   kPackedTileBytes<Format>);
    if (threadIdx.x % kWarpLanes == 0) prefetch_line(scales() + (k_tile >> w.scale_shift) * w.tiles);
  }

  __device__ float global_scale() const {
    return Format::kHasGlobalScale ? projection.global_scales[expert] : 1;
  }

  // The expert's N biases, or null.
  __device__ const typename Format::Element* biases(int n) const {
    const auto* all = static_cast<const typename Format::Element*>(projection.biases);
    return all ? all + int64_t{expert} * n : nullptr;
  }
};

// A lane's operand addresses for K tile 0. All the tiles' projections must have the same shape.
template <class Format, int Tiles, int N8Tiles>
struct LaneSources {
  const PackedWeights& weights;
  uint32_t last_run;  // bytes into a row
  const uint8_t *codes[Tiles], *rows[N8Tiles];
  const typename Format::TileScales* tile_scales[Tiles];

  __device__ LaneSources(const ExpertTile<Format> (&tiles)[Tiles], Rows input, const int (&own_rows)[N8Tiles])
      : weights(tiles[0].projection.weights), last_run(2 * input.pitch - kVectorBytes) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      codes[tile] = tiles[tile].packed_tile() + lane_offset<Format>(threadIdx.x % kWarpLanes);
      tile_scales[tile] = tiles[tile].scales();
      // FP8 has no registers to spare, and the compiler would keep this pointer's terms apart.
      if constexpr (kIsKMajor<Format>) asm("" : "+l"(tile_scales[tile]));
      __builtin_assume(__isGlobal(tile_scales[tile]));
    }
#pragma unroll
    for (int n8 = 0; n8 < N8Tiles; ++n8)
      rows[n8] = reinterpret_cast<const uint8_t*>(row_of<uint16_t>(input, own_rows[n8]));
  }
};

// Not ld.global.nc: under PDL the previous kernel may write the rows after this one starts.
LOAD_VECTOR(load_rows, "")

template <class T>
struct FP8Channel;

// Knowing this at compile time frees the register that its second scale needs.
template <class Format>
constexpr bool kHasOneScaleRow = std::is_same_v<Format, FP8Channel<typename Format::Element>>;

template <class Format, int Tiles, int N8Tiles>
struct ExpertFragments {
  PackedTile<Format> packed_tiles[Tiles];
  uint4 runs[N8Tiles][kRunsPerKTile];

  __device__ void load(const LaneSources<Format, Tiles, N8Tiles>& from, int k_tile) {
    const uint32_t lane = threadIdx.x % kWarpLanes, tiles = from.weights.tiles;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      const uint8_t* codes = from.codes[tile] + uint64_t{kPackedTileBytes<Format>} * (k_tile * tiles);
#pragma unroll
      for (int v = 0; v < PackedTile<Format>::kVectors; ++v)
        packed_tiles[tile].vectors[v] = load_once(codes + v * kVectorStride);
    }
    const uint32_t scale_row = kHasOneScaleRow<Format> ? 0 : k_tile >> from.weights.scale_shift;
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile)
      packed_tiles[tile].format = Format(from.tile_scales[tile][scale_row * tiles], lane);
#pragma unroll
    for (int run = 0; run < kRunsPerKTile; ++run) {
      // Runs past the row's end repeat its last, and multiply zero weights.
      const uint32_t byte = min(k_tile * kKTileBytes + 2 * first_k<Format>(run, lane % 4), from.last_run);
#pragma unroll
      for (int n8 = 0; n8 < N8Tiles; ++n8) runs[n8][run] = load_rows(from.rows[n8] + byte);
    }
    __syncwarp();  // or the compiler sinks the loads to save registers
  }
};

// Accumulates this warp's K tiles. `rows` has this lane's input row for each n8 tile.
template <class Format, int Tiles, int N8Tiles>
__device__ inline void expert_mainloop(Accumulators<Tiles, N8Tiles>& acc,
                                       const ExpertTile<Format> (&tiles)[Tiles], Rows input,
                                       const int (&rows)[N8Tiles], KTileRange k_range) {
  using Fragments = ExpertFragments<Format, Tiles, N8Tiles>;
  const LaneSources<Format, Tiles, N8Tiles> from{tiles, input, rows};
  const auto multiply = [&](const Fragments& own) {
    mma_k_tile(acc, own.packed_tiles, [&](int n8, int run) { return own.runs[n8][run]; });
  };
  // Double-buffer only where a K tile's fragments take few registers.
  if constexpr (N8Tiles == 1 && kIsSmallTile<Format>) {
    mainloop_with_prefetch<Fragments>(from, k_range, multiply);
  } else {
    mainloop_no_prefetch<Fragments>(from, k_range, multiply);
  }
}
