// Mainloops for warps that load their fragments from global memory straight into registers.
//
// Fragments holds one K tile, and has `packed_tiles` and load(from, k_tile). from.weights is the layout.
#pragma once

#include "tile_mma.cuh"

// A warp's K tiles are first, first + stride, and so on. It must have at least one.
struct KTileRange {
  int first, stride;
};

// Calls use(fragments) for each K tile, double-buffered in registers: the next tile's loads are in flight.
template <class Fragments, class Source, class Use>
__device__ inline void mainloop_with_prefetch(const Source& from, KTileRange k_range, Use use) {
  Fragments even, odd;
  int k_tile = k_range.first;
  const auto advance = [&](Fragments& now, Fragments& next) {
    // One scoreboard tracks all of a warp's loads. Waiting for `now` any later would wait for `next` too.
    now.packed_tiles[0].vectors[0].x = materialize(now.packed_tiles[0].vectors[0].x);
    k_tile += k_range.stride;
    if (k_tile < from.weights.k_tiles) next.load(from, k_tile);
    use(now);
  };
  even.load(from, k_tile);
#pragma unroll 1
  do {
    advance(even, odd);
    if (k_tile >= from.weights.k_tiles) break;
    advance(odd, even);
  } while (k_tile < from.weights.k_tiles);
}

// No prefetch: fewer registers, higher occupancy.
template <class Fragments, class Source, class Use>
__device__ inline void mainloop_no_prefetch(const Source& from, KTileRange k_range, Use use) {
  int k_tile = k_range.first;
#pragma unroll 1
  do {
    Fragments now;
    now.load(from, k_tile);
    use(now);
    k_tile += k_range.stride;
  } while (k_tile < from.weights.k_tiles);
}
