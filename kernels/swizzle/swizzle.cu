// Copies row-major block scales into the layout of tiles.cuh, with a thread for each byte of the result.
#include "tiles.cuh"

__global__ void swizzle_scales(const SwizzleScalesParams p) {
  const int64_t i = grid_thread(), count = p.tiles.rows * p.tiles.columns;
  const SwizzledScales<uint64_t> layout(p.tiles);
  if (i < count) {
    p.swizzled[layout.offset(i)] = p.row_major[i];
  } else {
    layout.clear_padding(p.swizzled, i - count);
  }
}
