// Copies row-major block scales into the layout of tiles.cuh, with a thread for each byte of the result.
#include "tiles.cuh"

__global__ void swizzle_scales(const SwizzleScalesParams p) {
  const int64_t i = grid_thread(), count = p.tiles.rows * p.tiles.columns;
  if (i < count) {
    p.swizzled[swizzled_offset(p.tiles, i)] = p.row_major[i];
  } else {
    clear_padding(p.tiles, p.swizzled, i - count);
  }
}
