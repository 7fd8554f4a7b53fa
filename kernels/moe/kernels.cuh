// The MoE kernels, from plain to fast:
//
//   moe_sort         sorts assignments into groups                         moe_plain.cu
//   moe_gather       permutes each assignment's row, for act-order         moe_gather.cu
//   moe_activate     activation(gate) * up                                 moe_plain.cu
//   moe_sum          sums a token's results, times their routing weights   moe_plain.cu
//   moe_grouped      the grouped GEMM, with an optional GLU epilogue       grouped.cuh
//   moe_wgmma        the same on Hopper's wgmma, for small groups          wgmma.cuh
//   moe_persistent   the same in persistent CTAs, for any group            ../persistent/grouped.cuh
//   moe_down_sum     the down GEMM fused with the sum, for few tokens      down_sum.cuh
//
// They read gemv's packed layout. ../weights/packed.cuh defines its terms, and these are added:
//
//   assignment   one token's choice of one expert, numbered token * top_k + slot
//   group        an expert and a tile of its assignments, which share one read of its weights
//   table        a pass's groups. It has room for the most that any routing can give
//   side         one of the two matrices that a CTA multiplies: gate and up, or else adjacent tiles
//
// An MMA's rows are independent, so an assignment's result does not depend on its group or its row there. The
// GEMMs have a module for each weight format and dtype, whose instances this file lists.
#pragma once

#include "down_sum.cuh"
#include "grouped.cuh"

template <class Format>
void list_format_kernels() {
  instantiate(moe_grouped<Format, 1>, moe_grouped<Format, 2>, moe_down_sum<Format>);
}
