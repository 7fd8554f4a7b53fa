// The GEMV kernels, from plain to fast:
//
//   dequantise    16-bit weights for cuBLASLt                     ../weights/source.cuh
//   gemv_atomic   a port of transposed_gemv_atomicadd_kernel      atomic.cuh
//   gemv_direct   ours for few rows                               direct.cuh
//   gemv_split    the same, with K split for a narrow layer       split.cuh, merge.cuh and inbox.cuh
//   gemv_staged   ours for more rows                              staged.cuh, on ../common/ring.cuh
//   gemv_wgmma    ours for many rows on Hopper                    wgmma.cuh, on ../common/pipeline.cuh
//
// The last four are the tuned variant. ../weights/packed.cuh has their layout and their words, so start
// there. Each weight format has modules of its own, so that a run loads little. split.cuh and wgmma.cuh list
// what theirs hold, and this file the others.
#pragma once

#include "direct.cuh"
#include "staged.cuh"

template <class Format>
void list_format_kernels() {
  instantiate(repack<Format>, gemv_staged<Format, 2>, gemv_staged<Format, 4>);
  instantiate(gemv_direct<Format, 1, 1>, gemv_direct<Format, 1, 2>);
  // A tile of 8-bit weights is as much as a direct warp can hold.
  if constexpr (Format::Source::kBits < 8) instantiate(gemv_direct<Format, 2, 1>, gemv_direct<Format, 2, 2>);
}

// An integer format has one, two or four groups in a step.
template <template <class, int, int> class Format, class T, int Bits>
void list_grouped_kernels() {
  list_format_kernels<Format<T, Bits, 1>>();
  list_format_kernels<Format<T, Bits, 2>>();
  list_format_kernels<Format<T, Bits, 4>>();
}
