// Structs and constants that Go shares with the harness's kernels.
#pragma once

#include "../common/params.cuh"
#include "../common/pieces.cuh"

struct FloorReadParams {
  const void* input;
  int64_t vectors;
};

struct FloorCopyParams {
  const void* input;
  void* output;
  int64_t vectors;
};

struct HoldStreamParams {
  const volatile uint32_t* released;
  int64_t limit_ns;
};

// In all that follow, blockIdx.y is the piece or the pass.

struct CopyPiecesParams {
  Pieces to, from;
  int64_t bytes;
};

struct SetPiecesParams {
  Pieces to;
  int64_t bytes;
  uint32_t value;
};

struct ComparePiecesParams {
  Pieces a, b;
  int64_t bytes;
  Mismatches* mismatches;
};

// The inputs of consecutive passes, one after another.
struct Draws {
  void* output;
  int64_t count;  // elements of one pass
  uint64_t key, first_pass;
};

struct FillNormalParams {
  Draws draws;
  float step;  // the value of one step of bell_steps()
};

// A shuffle rotates by a multiple of this, so that elements that share a block scale stay together.
constexpr int kShuffleBlock = 32;

struct ShuffleParams {
  Draws draws;
  const void* original;
};
