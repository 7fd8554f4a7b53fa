// Structs and constants that Go shares with the weight decoders. packed.cuh defines the terms.
#pragma once

#include "../common/params.cuh"

constexpr int kTileK = 128;

// The tile count is padded to a multiple of this, so that a warp can always take two tiles, and every row of
// tile scales is 16-byte aligned.
constexpr int kTileMultiple = 2;

// Up to this many n8 tiles, no weight is rounded by folding in its scale.
constexpr int kMaxExactN8Tiles = 4;

// The size of a tile's scales and zero points: per group for integers, and per K tile for other formats.
constexpr int kSubByteGroupBytes = 40, kInt8GroupBytes = 48;
constexpr int kNVFP4ScaleBytes = 128, kMXFP4ScaleBytes = 64, kFP8ScaleBytes = 8;

// Weights before repacking. `extra` is qzeros for integers, and global_scale for NVFP4.
struct SourceWeights {
  const void *codes, *scales, *extra;
  int64_t k, n, group;
};

struct PackedWeights {
  uint8_t *packed_tiles, *tile_scales;
  int32_t tiles, k_tiles;
  int32_t scale_shift;  // 1 << scale_shift K tiles share a row of tile_scales
};

struct DequantiseParams {
  SourceWeights from;
  void* dense;
};

struct RepackParams {
  SourceWeights from;
  PackedWeights to;
  // For ffn: an FP8 tile has 8 columns from each half of N, such as gate and up, and no scales are written.
  bool pairs_halves;
};
