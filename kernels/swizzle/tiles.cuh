// The layout of block scales that Blackwell's block-scaled GEMMs read: padded with zeros to 128x4 tiles,
// which are in row-major order. A tile has 32 lines of 16 bytes, and line i holds the four scales of each of
// rows i, i + 32, i + 64 and i + 96.
// https://docs.nvidia.com/cuda/cublas/index.html#d-block-scaling-factors-layout
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

__device__ inline uint64_t padded_rows(ScaleTiles t) { return (t.rows + 127) & ~int64_t{127}; }
__device__ inline uint64_t padded_columns(ScaleTiles t) { return (t.columns + 3) & ~int64_t{3}; }

__device__ inline uint64_t swizzled_offset(ScaleTiles t, uint64_t row, uint64_t column) {
  const uint64_t tile = row / 128 * (padded_columns(t) / 4) + column / 4;
  return tile * 512 + row % 32 * 16 + row / 32 % 4 * 4 + column % 4;
}

// The offset of the scale that has this index in row-major order.
__device__ inline uint64_t swizzled_offset(ScaleTiles t, uint64_t index) {
  const uint64_t row = index / t.columns;
  return swizzled_offset(t, row, index - row * t.columns);
}

// Zeroes the i-th byte of padding, if there are that many: first those beside the rows, then those below.
__device__ inline void clear_padding(ScaleTiles t, uint8_t* swizzled, uint64_t i) {
  const uint64_t width = padded_columns(t), spare = width - t.columns, beside = t.rows * spare;
  const bool is_beside = i < beside;
  const uint64_t index = is_beside ? i : i - beside, per_row = is_beside ? spare : width;
  const uint64_t row = index / per_row + (is_beside ? 0 : t.rows), column = width - 1 - index % per_row;
  if (row < padded_rows(t)) swizzled[swizzled_offset(t, row, column)] = 0;
}
