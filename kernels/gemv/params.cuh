// What Go shares with the GEMV kernels.
#pragma once

#include "../weights/params.cuh"

// A thread's columns in gemv_atomic, so that its loads of integer weights are whole vectors.
constexpr int kAtomicThreadColumns = 4;

constexpr int kStagedWarpTiles = 2, kCrewOctets = 4;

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

// The parameters of gemv_direct, and the problem of gemv_staged.
struct GemvParams {
  PackedWeights weights;
  int32_t batch, n;
  uint32_t row_bytes;  // of a, in whole half steps
  const uint8_t* a;
  const float* global_scale;
  void* output;
};

// Offsets within a stage of the ring, which is | activations | units | records |.
struct StageLayout {
  uint32_t row_pitch;
  uint32_t units_at, step_pitch;
  uint32_t records_at, record_pitch;
};

struct GemvStagedParams {
  GemvParams problem;
  int32_t slabs, slab_shift;               // a slab has 1 << slab_shift steps
  int32_t tiles_per_block, larger_blocks;  // the first larger_blocks have one tile more
  int32_t crews, crew_warps;               // two crews need kCrewOctets
  RingShape ring;
  StageLayout stage;
};

// A block's inbox, in its shared memory. Without one, `at` is 0.
struct InboxShape {
  uint32_t at, pitch;
  uint32_t reciprocal;  // of the cluster's blocks, rounded up, since a division is slow
};

constexpr int kReciprocalBits = 16;

// With K split over several clusters, each one writes its sums to `partials`, as f32
// [cluster][row][column up to a whole number of vectors]. With one cluster that is null.
struct GemvSplitParams {
  GemvParams problem;
  float* partials;
  InboxShape inbox;
};

// How many parts add_partials loads in one trip to memory.
constexpr int kPartsPerTrip = 8;

struct AddPartialsParams {
  GemvSplitParams split;
  int32_t parts;
};

// A stage is | activations | units | records |. The maps' boxes are a line of each of a block's rows, and all
// of its units.
struct GemvWgmmaParams {
  TensorMap activations, units;
  GemvSplitParams split;
  int32_t first_tile, block_tiles;
  int32_t crews;  // 1 or 2
  Tiling tiling;
  PipelineShape pipeline;
  int32_t block_rows;  // a stage's other rows are stale, and their sums are dropped
};
