// The expert layer's kernels, from plain to fast:
//
//   moe_sort       assignments into groups                                   moe_plain.cu
//   moe_activate   activation(gate) * up                                     the same
//   moe_sum        a token's results, times their routing weights            the same
//   moe_grouped    each group times its expert, with or without activation   grouped.cuh
//   moe_wgmma      the same on Hopper's wgmma                                wgmma.cuh
//   moe_down_sum   down and the sum in one, for few tokens                   down_sum.cuh
//
// They read gemv's packed layout, and have the words of ../weights/packed.cuh, and these:
//
//   assignment   one token's choice of one expert, numbered token * top_k + slot
//   group        an expert with up to some octets of its assignments, which share a read of its weights
//   table        the groups of a pass. It has room for the most that any routing can give
//
// An MMA keeps its rows apart, so an assignment's result does not depend on its group or its place there.
// The products have a module for each weight format and dtype, and this file lists what one holds.
#pragma once

#include "down_sum.cuh"
#include "grouped.cuh"

template <class Format>
void list_format_kernels() {
  instantiate(moe_grouped<Format, 1>, moe_grouped<Format, 2>, moe_down_sum<Format>);
}
