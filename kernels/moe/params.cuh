// Structs and constants that Go shares with the MoE kernels. kernels.cuh defines the terms.
#pragma once

#include "../weights/params.cuh"

constexpr int kMaxGroupedWarps = 16, kMaxGatherThreads = 1024;
// One CTA sorts up to kSortThreadAssignments for each of its threads. More take several CTAs.
constexpr int kSortThreads = 1024, kSortThreadAssignments = 4;

// Marks an invalid expert id, an unused group, or a group's row with no assignment.
constexpr int kNone = -1;
// Activations with no gate, under which a GEMM stores both its sides: unchanged, or as max(side, 0)^2.
constexpr int kNoActivation = -1, kSquaredReLU = -2;

// How gate and up combine.
struct GLU {
  int32_t activation;
  float limit;  // clamps gate from above and up on both sides; infinite for no clamp
  float alpha;  // scales the sigmoid's argument in kClampedSiLU
};

// The gate, up or down weights of all the experts.
struct Projection {
  PackedWeights weights;  // of expert 0
  int64_t expert_bytes;
  const float* global_scales;  // [experts], for NVFP4
  const void* biases;          // [experts, n], or null
};

// Rows of 16-bit values, each zero-padded to a multiple of 8.
struct Rows {
  void* first;
  int32_t pitch;  // in elements
};

struct Routing {
  const int32_t* ids;    // [tokens, top_k]
  const float* weights;  // [tokens, top_k]
  int32_t top_k, experts;
};

// A table entry is a group's expert, and then its group_rows assignments.
struct MoeSortParams {
  Routing routing;
  int32_t* table;
  int32_t assignments, groups, group_rows;
  bool largest_first;  // orders the groups by size, which balances a persistent GEMM's CTAs
};

// How the 1D grid is rasterised, in runs of `run` CTAs. A run is either one group's CTAs, so that unused
// groups come last, or (across_groups) one CTA of every group, so that an expert's groups share its weights
// in L2.
struct BlockOrder {
  uint32_t run;
  bool across_groups;
};

// A grouped GEMM multiplies two sides at once: the same tiles of gate and up, or else adjacent tiles.
struct MoeGroupedParams {
  Projection left, right;
  int32_t n;
  int32_t tiles_apart;  // between the sides: 0 for gate and up, or else a side's width
  // With no table, each assignment is a group of its own.
  const int32_t* table;
  BlockOrder order;
  Routing routing;
  Rows input;
  int32_t assignments_per_row;  // of the input
  // Each has a row for each assignment. With a gate, only the left one is written.
  Rows left_output, right_output;
  GLU glu;
  // Whether the sort ended before the previous kernel began, so that only the input needs the PDL wait.
  bool table_is_ready;
};

// A CTA's warps divide pairs of tiles among them, with k_splits warps on each pair.
struct MoePairsParams {
  MoeGroupedParams problem;
  int32_t pairs, k_splits;
  int32_t early_blocks;  // CTAs that start during the sort
  bool most_are_chosen;  // whether most experts are expected to get a token
};

// Groups up to this many n8 tiles can run on mma.sync.
constexpr int kMaxMMAN8Tiles = 2;

// A stage is | activations | left tiles | right tiles | left scales | right scales |. The tensor maps span
// every expert, and their box is one side's packed tiles. The rows' assignments follow the stages, at
// rows_at.
struct MoeWgmmaParams {
  TensorMap left_tiles, right_tiles;
  MoeGroupedParams problem;
  PipelineShape pipeline;
  uint32_t rows_at;
};

struct MoeGatherParams {
  Routing routing;
  const int32_t* orders;  // [experts, k]
  Rows input, output;     // the output has a row for each assignment
  int32_t assignments_per_row, k;
  bool input_is_ready;  // whether it was written before the previous kernel began
  bool stages_row;      // in shared memory, where scattered reads cost less than in L1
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
  int32_t k_splits;  // of each expert's GEMM
};
