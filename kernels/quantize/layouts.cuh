// Where a fused kernel stores its scales. A layout provides:
//   offset(block)               of a block's scale
//   pad(scales, thread, busy)   run by the threads past the first `busy`, which have no elements
#pragma once

#include "../swizzle/tiles.cuh"

struct RowMajor {
  __device__ uint64_t offset(uint64_t block) const { return block; }
  __device__ void pad(uint8_t* /*scales*/, uint64_t /*thread*/, uint64_t /*busy*/) const {}
};

struct Swizzled : SwizzledScales<uint32_t> {
  using SwizzledScales::SwizzledScales;

  // The padding starts at a new warp, so that no shuffle waits for it.
  __device__ void pad(uint8_t* scales, uint64_t thread, uint64_t busy) const {
    const uint64_t first = (busy + kWarpLanes - 1) / kWarpLanes * kWarpLanes;
    if (thread >= first) clear_padding(scales, thread - first);
  }
};
