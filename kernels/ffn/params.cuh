// Structs and constants that Go shares with the FFN kernels.
#pragma once

#include "../common/params.cuh"

constexpr int kMaxGemmWarps = 8;
constexpr int kActivateThreadColumns = 2;

// A block's scale goes to row * row_stride + block * block_stride.
struct FFNQuantiseParams {
  const void* x;
  uint8_t* values;
  float* scales;
  int64_t blocks_per_row, row_stride, block_stride;
};

// Rows of gate and of up are `stride` elements apart.
struct FFNActivateParams {
  const void *gate, *up;
  void* output;
  int64_t columns, stride;
  int32_t activation;
};

// The weights are two halves of `half` rows each: gate and up, or just the top and the bottom.
struct GemmParams {
  const uint8_t *a, *w;
  const float *a_scales, *w_scales;
  void* output;
  int32_t m, half, k;
};

struct PackedGemmParams {
  GemmParams problem;
  bool pdl;  // whether it is launched with PDL
};

struct GatedGemmParams {
  PackedGemmParams gemm;
  int32_t activation;
};

// ffn_wgmma takes weights in chunks of kChunkPairs rows from each half, and 64 rows of a for each warpgroup.
constexpr int kChunkPairs = 32, kChunkBytes = 2 * kChunkPairs * kFP8Block;
constexpr int kMaxChunks = 5, kFFNConsumers = 2;

// The activation of the down projection, which has none.
constexpr int kNotGated = -1;

// A stage is | a | weights | scales |, with kSwizzleBytes for the scales. The TMA box is a CTA's rows of a.
struct FFNWgmmaParams {
  TensorMap a;
  GemmParams problem;
  int32_t activation, stage_rows;
  Tiling tiling;
  PipelineShape pipeline;
  int32_t block_rows;  // a stage's other rows are stale, and their results are discarded
};
