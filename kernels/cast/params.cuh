// Structs and constants that Go shares with the cast kernels.
#pragma once

#include "../common/params.cuh"
#include "../common/pieces.cuh"

constexpr int kCastThreadElements = 8;

// In place, input and output are one pointer.
struct CastParams {
  const void* input;
  void* output;
  int64_t count;
};

// An expected output: (output ^ bits) & mask must be 0.
struct Expectation {
  uint32_t bits, mask;
};

// blockIdx.y is the pass. The passes' inputs are contiguous, and a mismatch's index runs across all of them.
struct CastCheckParams {
  const void* inputs;
  Pieces outputs;
  int64_t count;
  const Expectation* table;
  Mismatches* mismatches;
};
