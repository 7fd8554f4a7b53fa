// Structs and constants that Go shares with the GEMMs on 8-bit wgmma.
#pragma once

#include "../gemv/params.cuh"
#include "../moe/params.cuh"

// The dense GEMM's general epilogue transposes this many n8 tiles at a time.
constexpr int kEpilogueN8Tiles = 4;

// A warpgroup's buffer for TMA stores has a multiple of this many boxes.
constexpr int kStoreBoxMultiple = 4;

// gemm8_dense can split K, over CTAs or consumer groups, up to this many n8 tiles.
constexpr int kMaxSplitN8Tiles = 16;

// With this many n8 tiles, it can halve the output tiles of its last wave.
constexpr int kHalvedN8Tiles = 32;

// The grouped GEMM's epilogue has two buffers for each warpgroup, each of this many lines of 64 columns.
constexpr int kScatterLines = 32;

// What the activation quantiser wrote.
struct QuantisedRows {
  uint8_t* codes;        // [rows, pitch]
  float* scales;         // [K tile][row]
  uint32_t pitch;        // a multiple of a K tile
  uint32_t scale_pitch;  // between K tiles, or 0 where a row has one scale
};

// A stage is | activations | packed tiles | tile scales | column scales | row scales |, with one K tile.
struct Gemm8Layout {
  PipelineShape pipeline;
  uint32_t tiles_at, tile_scales_at, column_scales_at, row_scales_at;
  // These follow the stages: the epilogue's buffers, and the kernel's own data.
  uint32_t epilogue_at, own_at;
};

// The TMA boxes are one line of box_rows rows, and a CTA's packed tiles of one K tile, and one line of eight
// rows of the output.
struct Gemm8DenseParams {
  TensorMap activations, packed_tiles, output;
  GemvSplitParams split;
  QuantisedRows a;
  const float* column_scales;  // for weights that are rounded to E4M3
  Gemm8Layout layout;
  Tiling tiling;
  uint32_t whole_blocks;  // two CTAs share each output tile after these
  int32_t block_rows, box_rows, block_tiles;
  int32_t consumer_groups;  // 1, or 2 that take the same columns and alternate K tiles
  int32_t store_boxes;      // in each warpgroup's buffer for TMA stores, or 0 for ../common/epilogue.cuh
  bool is_bf16;
};

// The tensor maps span every expert, and their box is side_tiles packed tiles. gemm8_grouped does not use
// problem.input.
struct Gemm8GroupedParams {
  TensorMap left_tiles, right_tiles;
  MoeGroupedParams problem;
  QuantisedRows input;
  // With codes, the GLU's result is quantised to E4M3 in the epilogue: by this static scale, or else by
  // block. A side must then be one block wide.
  QuantisedRows output;
  const float* output_scale;
  Gemm8Layout layout;
  int32_t groups, column_blocks, side_tiles;
  uint32_t early_bytes;  // of some expert's weights, which each producer warp prefetches during the sort
  bool output_ue8m0;     // whether the output's block scales are rounded up to powers of two
  bool is_bf16;
};

struct ColumnScalesParams {
  SourceWeights from;
  float* column_scales;
  int32_t columns;
};
