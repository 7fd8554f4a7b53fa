// The struct that Go shares with the swizzle kernel.
#pragma once

#include "../common/params.cuh"

// The size of a matrix of one-byte block scales, before padding.
struct ScaleTiles {
  int64_t rows, columns;
};

struct SwizzleScalesParams {
  const uint8_t* row_major;
  uint8_t* swizzled;
  ScaleTiles tiles;
};
