// What Go shares with the expert layer's kernels. kernels.cuh explains the words.
#pragma once

#include "../weights/params.cuh"

constexpr int kMaxProductWarps = 16;
constexpr int kSortThreads = 1024;

// The expert of an id that names none, a group that has none, or a group's row with no assignment.
constexpr int kNone = -1;
// In place of an activation, where a product's two sides are stored as they are.
constexpr int kNoActivation = -1;

// How gate and up combine.
struct GLU {
  int32_t activation;
  float limit;  // clamps gate from above and up on both sides; infinite for no clamp
  float alpha;  // scales the sigmoid's argument in kClampedSiLU
};

// One of gate, up and down, of all the experts.
struct Projection {
  PackedWeights weights;  // of expert 0
  int64_t expert_bytes;
  const float* global_scales;  // [experts], for NVFP4
  const void* biases;          // [experts, n], or null
};

// Rows of 16-bit numbers. Each is whole runs long, and zero after its last number.
struct Rows {
  void* first;
  int32_t pitch;  // in numbers
};

struct Routing {
  const int32_t* ids;    // [tokens, top_k]
  const float* weights;  // the same
  int32_t top_k, experts;
};

// A group in the table is its expert, and then group_rows assignments.
struct MoeSortParams {
  Routing routing;
  int32_t* table;
  int32_t assignments, groups, group_rows;
};

// The grid is one line of blocks, in runs. A run is one group's blocks, so that the groups that the sort left
// empty come last. Or it is one block of every group, so that an expert's groups share its weights in L2.
struct BlockOrder {
  uint32_t run;
  bool across_groups;
};

// Two sides are multiplied at once: tiles of gate and the same of up, or twice as many of down.
struct MoeGroupedParams {
  Projection left, right;
  int32_t n;
  int32_t tiles_apart;  // 0 for gate and up, and for down the tiles of a side
  // With no table, each assignment is a group of its own.
  const int32_t* table;
  BlockOrder order;
  Routing routing;
  Rows input;
  int32_t assignments_per_row;  // of the input
  // Each has a row for each assignment. With an activation, only the left one is written.
  Rows left_output, right_output;
  GLU glu;
  // Whether the table was finished before the previous kernel began, so that only the input need wait for it.
  bool table_is_ready;
};

// A block's warps share out some pairs of tiles, and each pair's steps in so many parts.
struct MoePairsParams {
  MoeGroupedParams product;
  int32_t pairs, parts;
  int32_t early_blocks;  // that start while the sort runs
  bool most_are_chosen;  // of the experts
};

// A block of moe_wgmma has one warpgroup on each side for groups of up to so many octets, and two for larger
// ones.
constexpr int kMostSmallOctets = 4;

// A stage is | activations | left units | right units | left records | right records |. The maps hold every
// expert, and their box is a side's units. Each row's assignment is kept at rows_at,
// after the stages.
struct MoeWgmmaParams {
  TensorMap left_units, right_units;
  MoeGroupedParams product;
  PipelineShape pipeline;
  uint32_t rows_at;
};

struct MoeActivateParams {
  Routing routing;
  Rows gate, up, output;
  GLU glu;
};

// A thread of moe_sum takes one vector of each result.
struct MoeSumParams {
  Routing routing;
  Rows results;
  void* output;
  int32_t hidden;
};

struct MoeDownSumParams {
  Routing routing;
  Projection down;
  Rows input;
  void* output;
  int32_t hidden;
  int32_t parts;  // that each expert's steps are dealt into
};
