// The layout of block scales that Blackwell's block-scaled GEMMs read: padded with zeros to 128x4 tiles,
// which are in row-major order. A tile has 32 lines of 16 bytes, and line i holds the four scales of each of
// rows i, i + 32, i + 64 and i + 96.
// https://docs.nvidia.com/cuda/cublas/index.html#d-block-scaling-factors-layout
#pragma once

#include "../common/module.cuh"
#include "params.cuh"

// Index must hold the padded size. In 32 bits, the divisions take fewer registers.
template <class Index>
struct SwizzledScales {
  Index rows, columns;

  __device__ explicit SwizzledScales(ScaleTiles t) : rows(t.rows), columns(t.columns) {}

  __device__ Index width() const { return (columns + 3) / 4 * 4; }

  __device__ Index offset(Index row, Index column) const {
    const Index tile = row / 128 * (width() / 4) + column / 4;
    return tile * 512 + row % 32 * 16 + row / 32 % 4 * 4 + column % 4;
  }

  // The offset of the scale that has this index in row-major order.
  __device__ Index offset(Index index) const { return offset(index / columns, index % columns); }

  // Zeroes the i-th byte of padding, if there are that many: first those beside the rows, then those below.
  __device__ void clear_padding(uint8_t* swizzled, Index i) const {
    const Index spare = width() - columns, beside = rows * spare;
    const bool is_beside = i < beside;
    const Index index = is_beside ? i : i - beside, per_row = is_beside ? spare : width();
    const Index row = index / per_row + (is_beside ? 0 : rows);
    if (row < (rows + 127) / 128 * 128) swizzled[offset(row, width() - 1 - index % per_row)] = 0;
  }
};
