// The prologue of a tuned kernel, which may start under programmatic dependent launch (PDL).
//
// Any earlier kernel may have written the weights too, so nothing is loaded before the wait. A prefetch is
// safe: L2 is coherent, and a later write updates the line.
#pragma once

#include "../common/async.cuh"
#include "../common/pdl.cuh"
#include "../weights/packed.cuh"
#include "params.cuh"

// Prefetches share `cta` of the weights from first_k_tile on, and waits for the previous kernel. Only then
// may the next kernel start, so it overlaps none before this one. Every thread must call this.
template <class Format>
__device__ inline void prefetch_and_wait(const GemvParams& p, uint32_t first_k_tile, uint32_t cta) {
#if __CUDA_ARCH__ >= 900
  if (p.early.ctas == 0) return;  // the address arithmetic would delay a plain launch's first load
  const PackedWeights& w = p.weights;
  const uint8_t* codes = w.packed_tiles + uint64_t{kPackedTileBytes<Format>} * (first_k_tile * w.tiles) +
                         cta * p.early.code_bytes;
  const uint8_t* scales = w.tile_scales +
                          sizeof(typename Format::TileScales) * ((first_k_tile >> w.scale_shift) * w.tiles) +
                          cta * p.early.scale_bytes;
  asm volatile(
      "{ .reg .pred own;\n"
      "setp.lt.u32 own, %4, %5;\n"
      "setp.eq.and.u32 own, %6, 0, own;\n"
      "@own cp.async.bulk.prefetch.L2.global [%0], %1;\n"
      "@own cp.async.bulk.prefetch.L2.global [%2], %3; }" ::"l"(scales),
      "r"(p.early.scale_bytes), "l"(codes), "r"(p.early.code_bytes), "r"(cta), "r"(p.early.ctas),
      "r"(threadIdx.x)
      : "memory");
  pdl_wait();
  pdl_launch_dependents();
#endif
}
