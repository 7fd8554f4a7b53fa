// The GEMV kernels, from plain to fast:
//
//   dequantise    16-bit weights for cuBLASLt                  ../weights/source.cuh
//   gemv_atomic   a port of transposed_gemv_atomicadd_kernel   atomic.cuh
//   gemv_direct   few rows, loaded straight into registers     direct.cuh
//   gemv_split    gemv_direct with split-K, for a small N      split.cuh
//   gemv_staged   wide N, through a multistage pipeline        staged.cuh
//   gemv_wgmma    many rows on Hopper, with optional split-K   wgmma.cuh
//
// The last four are the tuned variant. Start with ../weights/packed.cuh, which has their weight layout and
// defines the terms. reduce.cuh explains how split-K is reduced, and ../common/epilogue.cuh writes the
// output. early.cuh starts them under PDL, and gated.cuh adds SiLU-and-multiply.
//
// Each weight format has its own modules, so that a run loads little code. split.cuh and wgmma.cuh list the
// instances in their modules, and this file the rest.
#pragma once

#include "direct.cuh"
#include "staged.cuh"

template <class Format>
void list_format_kernels() {
  instantiate(repack<Format>, gemv_staged<Format, 2>, gemv_staged<Format, 4>);
  instantiate(gemv_direct<Format, 1, 1>, gemv_direct<Format, 1, 2>);
  // A gemv_direct warp has registers for only one tile of 8-bit weights.
  if constexpr (Format::Source::kBits < 8) instantiate(gemv_direct<Format, 2, 1>, gemv_direct<Format, 2, 2>);
}

// An integer format has one, two or four groups in a K tile.
template <template <class, int, int> class Format, class T, int Bits>
void list_grouped_kernels() {
  list_format_kernels<Format<T, Bits, 1>>();
  list_format_kernels<Format<T, Bits, 2>>();
  list_format_kernels<Format<T, Bits, 4>>();
}
