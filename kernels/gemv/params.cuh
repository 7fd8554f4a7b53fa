// Structs and constants that Go shares with the GEMV kernels.
#pragma once

#include "../weights/params.cuh"

// A thread's columns in gemv_atomic, so that its loads of integer weights are whole vectors.
constexpr int kAtomicThreadColumns = 4;

constexpr int kStagedWarpTiles = 2, kConsumerN8Tiles = 4, kMaxStagedDepth = 4;

struct GemvAtomicParams {
  SourceWeights weights;
  const void* a;
  void* output;
};

struct PadRowsParams {
  const uint16_t* a;
  uint16_t* padded;
  int64_t batch, k, padded_k;
};

// The first `ctas` CTAs of a kernel that starts under PDL each prefetch these bytes. Any other has no `ctas`.
struct EarlyStart {
  uint32_t ctas, code_bytes, scale_bytes;
};

// The parameters of gemv_direct, and the problem of the other tuned kernels.
struct GemvParams {
  PackedWeights weights;
  int32_t batch;
  bool gated;  // see gated.cuh: output.pitch is then half of output.n
  // Apart from batch, or ptxas loads the two as one vector, for which gemv_direct has no registers.
  alignas(8) uint32_t row_bytes;  // of a: a multiple of half a K tile
  const uint8_t* a;
  const float* global_scale;
  OutputParams output;
  EarlyStart early;
};

// Offsets in a stage of gemv_staged, which is | activations | packed tiles | tile scales |.
struct StageLayout {
  uint32_t row_pitch;
  uint32_t tiles_at, k_tile_pitch;
  uint32_t scales_at, scale_pitch;
};

struct GemvStagedParams {
  GemvParams problem;
  int32_t k_iters, stage_shift;            // a stage holds 1 << stage_shift K tiles
  int32_t tiles_per_block, larger_blocks;  // the first larger_blocks have one tile more
  int32_t consumer_groups, group_warps;    // two groups need N8Tiles == kConsumerN8Tiles
  PipelineShape pipeline;
  int32_t producers;  // warps
  StageLayout stage;
};

// The DSMEM reduction buffer's offset in shared memory, or 0 for none, and the bytes in a slot.
struct ReductionBufferShape {
  uint32_t at, pitch;
  uint32_t reciprocal;  // ceil(2^kReciprocalBits / cluster size), to avoid a division
};

constexpr int kReciprocalBits = 16;

// With K split over several clusters, each writes to the `partials` workspace, f32 [cluster][row][n rounded
// up to 4]. With one cluster, `partials` is null.
struct GemvSplitParams {
  GemvParams problem;
  float* partials;
  ReductionBufferShape dsmem;
};

// The loads that a thread of add_partials has in flight.
constexpr int kPartialsInFlight = 8;

struct AddPartialsParams {
  GemvSplitParams split;
  int32_t clusters;
};

struct SiluAndMultiplyParams {
  const void* gate_up;  // [rows, output.n]
  OutputParams output;
};

// A stage is | activations | packed tiles | tile scales |. The TMA boxes are 128 bytes of each of a CTA's
// rows, and all its packed tiles of one K tile.
struct GemvWgmmaParams {
  TensorMap activations, packed_tiles;
  GemvSplitParams split;
  int32_t first_tile, block_tiles;
  int32_t consumer_groups;  // 1 or 2
  Tiling tiling;
  PipelineShape pipeline;
  int32_t block_rows;  // a stage's other rows are stale, and their results are discarded
};
