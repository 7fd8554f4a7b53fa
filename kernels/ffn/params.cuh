// What Go shares with the FFN kernels.
#pragma once

#include "../common/params.cuh"

constexpr int kMaxGemmWarps = 8;
constexpr int kActivateThreadColumns = 2;
constexpr int kFFNPackThreads = 128;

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

struct FFNPackParams {
  const uint8_t* w;
  void* packed;
  int64_t half, k;
};

// The weights are two halves of `half` rows each: gate and up, or just the top and the bottom.
struct GemmParams {
  const uint8_t *a, *w;
  const float *a_scales, *w_scales;
  void* output;
  int32_t m, half, k;
};

struct PackedGemmParams {
  GemmParams product;
  bool overlapped;  // whether it starts under the kernel before it
};

struct GatedGemmParams {
  PackedGemmParams gemm;
  int32_t activation;
};

// ffn_wgmma takes the weights in chunks of so many rows from each half, and a in warpgroups of rows.
constexpr int kChunkPairs = 32, kChunkBytes = 2 * kChunkPairs * kFP8Block;
constexpr int kMostChunks = 5, kFFNConsumers = 2;

// In place of an activation, for the down projection.
constexpr int kNotGated = -1;

// A stage is | a | weights | scales |, and the last have kSwizzleBytes. The map's box is a block's rows of a.
struct FFNWgmmaParams {
  TensorMap a;
  GemmParams product;
  int32_t activation, stage_rows;
  Tiling tiling;
  PipelineShape pipeline;
  int32_t block_rows;  // a stage's other rows are stale, and their sums are dropped
};
