// Structs and constants that Go shares with the kernels that measure the compute bound.
#pragma once

#include "../common/params.cuh"

constexpr int kArithmeticWarps = 8;

// In a round, each warp multiplies one tile by this many rows, over 128 bytes of k.
constexpr int kArithmeticRows = 256;

struct ArithmeticParams {
  const void* values;  // kArithmeticRows rows of 128 random bytes
  int32_t rounds;
};
